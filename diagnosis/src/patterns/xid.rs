//! Whose fault an error of NVIDIA's driver is: a GPU's Xid or an NVSwitch's SXid.
//!
//! The numbers are those of the driver's `nverror.h`. Those for which NVIDIA's Xid catalogue prescribes a
//! reset or a repair are the hardware's; those for which it only restarts the application are the program's.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// It ends nothing, or only follows another error.
    Notice,
    /// A fault in one process's work on the GPU.
    Program,
    Memory,
    Link,
    Device,
}

impl Blame {
    pub fn is_hardware(self) -> bool {
        matches!(self, Self::Memory | Self::Link | Self::Device)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Xid {
    pub number: u32,
    pub is_switch: bool,
    pub blame: Blame,
}

impl Xid {
    /// Reads the first `Xid (PCI:0000:3b:00): 79, ...` in a line of the kernel's log.
    pub fn read(line: &str) -> Option<Self> {
        let (before, rest) = line.split_once("Xid (")?;
        let (number, words) = rest.split_once("): ")?.1.split_once(',')?;
        let words = words.split("Xid (").next().unwrap_or(words);
        let (number, is_switch) = (number.parse().ok()?, before.ends_with('S'));
        // A switch, and NVLink from its fifth version on, say with each error whether it is fatal.
        let link = if words.contains(" Fatal") { Blame::Link } else { Blame::Notice };
        let blame = match number {
            _ if is_switch => link,
            144..=150 => link,
            // 94 is contained: it ends one process and spares the GPU, but the memory was at fault.
            48 | 58 | 64 | 94 | 95 | 140 | 171 | 172 => Blame::Memory,
            74 | 136 | 155 | 173 => Blame::Link,
            154 if words.contains("to 0x0") => Blame::Notice,
            46 | 54 | 62 | 79 | 110 | 119 | 120 | 143 | 154 | 156 | 158 | 167 | 169 => Blame::Device,
            // 45 is the clean-up after a process was killed. 63 and 92 are memory errors that were mended.
            14 | 37 | 38 | 45 | 63 | 92 | 93 | 106 | 107 | 121 | 141 | 152 | 153 | 157 | 160..=165 => {
                Blame::Notice
            }
            // 109, a context switch that timed out, can be either's, and NVIDIA's device plugin keeps the GPU.
            _ => Blame::Program,
        };
        Some(Self { number, is_switch, blame })
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}Xid {}", if self.is_switch { "S" } else { "" }, self.number)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_number_and_for_links_the_severity_say_whose_fault_it_is() {
        for (line, blame) in [
            ("NVRM: Xid (PCI:0000:3b:00): 31, pid=77, name=solver, MMU Fault", Blame::Program),
            ("NVRM: Xid (PCI:0000:3b:00): 45, pid=77, name=solver, Ch 00000008", Blame::Notice),
            ("NVRM: Xid (PCI:0000:3b:00 GPU-I:05): 94, pid=77, Contained: CE User Channel", Blame::Memory),
            ("NVRM: Xid (PCI:0000:3b:00): 149, NETIR_LINK_EVT Fatal XC0 i0 Link 00", Blame::Link),
            ("NVRM: Xid (PCI:0000:3b:00): 145, RLW_SRC_TRACK Nonfatal XC0 i0 Link 00", Blame::Notice),
            ("NVRM: Xid (PCI:0000:3b:00): 154, action changed from 0x0 (None) to 0x1 (Reset)", Blame::Device),
            ("NVRM: Xid (PCI:0000:3b:00): 154, action changed from 0x1 (Reset) to 0x0 (None)", Blame::Notice),
            ("nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 24007, Fatal, Link 12 timeout", Blame::Link),
            ("nvidia-nvswitch0: SXid (PCI:0000:07:00.0): 12028, Non-fatal, Link 32 egress", Blame::Notice),
        ] {
            assert_eq!(Xid::read(line).map(|xid| xid.blame), Some(blame), "{line}");
        }
    }
}
