//! Who is looking at a record.

#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Staff,
    /// Someone with the record's shared link, who can open no other page.
    User,
}

impl Audience {
    /// `address`, for those who can follow it.
    pub fn link(self, address: impl Into<Option<String>>) -> Option<String> {
        address.into().filter(|_| self == Self::Staff)
    }
}
