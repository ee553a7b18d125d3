//! Masks secrets before they leave the user's process for a record, which admins read and forward.
//!
//! A secret is known by the name that it is given to, by its place in a URL, by the shape that its
//! issuer gives it, or by being a value that the launch's environment or command line gave such a name.

mod command;
mod signs;
mod text;

use std::ffi::OsString;

use firstfault_record::Output;
use serde_json::Value;

use self::signs::Name;

/// A shorter value is likely to occur in other text by chance.
const SHORTEST_KNOWN_VALUE: usize = 8;

/// The values that are known to be one launch's secrets. The default knows none, and goes by names
/// and shapes alone.
#[derive(Clone, Default)]
pub struct Secrets(Vec<String>);

impl Secrets {
    pub fn new(command: &[OsString], environment: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let named =
            environment.into_iter().filter(|(name, _)| Name::of(&name.to_string_lossy()) != Name::Ordinary);
        let mut values: Vec<String> = named.map(|(_, value)| value.to_string_lossy().into_owned()).collect();
        let line = command.join(" ".as_ref()).to_string_lossy().into_owned();
        values.extend(text::find(&line).into_iter().map(|secret| line[secret].to_owned()));
        // A path, as in `PWD`, only says where a secret is.
        values.retain(|value| value.len() >= SHORTEST_KNOWN_VALUE && !value.starts_with('/'));
        // One secret may hold another.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self(values)
    }

    /// `command` as text that is fit for a record, masked and bounded in size.
    pub fn mask_command(&self, command: &[OsString]) -> Vec<String> {
        command::masked(command, &self.0)
    }

    /// A program's message, masked.
    pub fn mask_text(&self, text: &str) -> String {
        text::masked(&signs::mask_values(text, &self.0))
    }

    /// Masks every string of every finding, so that no field can be forgotten.
    pub fn mask_output(&self, output: &mut Output) {
        output.findings.retain_mut(|finding| {
            let masked = serde_json::to_value(&*finding).and_then(|mut fields| {
                self.mask_strings(&mut fields);
                serde_json::from_value(fields)
            });
            masked.map(|masked| *finding = masked).is_ok()
        });
    }

    fn mask_strings(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.mask_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_strings(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.mask_strings(field)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use firstfault_record::Finding;

    use super::*;

    #[test]
    fn a_value_from_the_environment_or_the_command_line_is_masked_where_nothing_names_it() {
        let environment = [("WANDB_API_KEY", "correcthorse"), ("PWD", "/home/ada/run"), ("A_TOKEN", "4")];
        let command = ["app", "--password", "batterystaple", "--key", "temperature"].map(OsString::from);
        let secrets = Secrets::new(&command, environment.map(|(name, value)| (name.into(), value.into())));
        let output = |text: &str| Output {
            findings: vec![Finding {
                text: text.into(),
                says: Some(text.into()),
                line: 7,
                ..Finding::default()
            }],
            ..Output::default()
        };
        let mut found = output("correcthorse, batterystaple: no temperature in /home/ada/run/4");
        secrets.mask_output(&mut found);
        assert_eq!(found, output("***, ***: no temperature in /home/ada/run/4"));
    }
}
