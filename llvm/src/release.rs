//! The LLVM releases that ralab has machine data for.

use std::fmt;
use std::str::FromStr;

/// A major release of LLVM. It is displayed and parsed as its major version, such as `22`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Release {
    /// LLVM 22.
    #[default]
    Llvm22 = 22,
    /// LLVM 23.
    Llvm23 = 23,
}

impl Release {
    /// In ascending order.
    pub const ALL: [Self; 2] = [Self::Llvm22, Self::Llvm23];

    /// The major version number.
    pub const fn major(self) -> u32 {
        self as u32
    }

    /// The release with the major version `major`.
    pub fn from_major(major: u32) -> Result<Self, UnsupportedRelease> {
        let release = Self::ALL.into_iter().find(|release| release.major() == major);
        release.ok_or_else(|| UnsupportedRelease(major.to_string()))
    }

    /// The release's index in [`Self::ALL`].
    pub fn index(self) -> usize {
        Self::ALL.iter().position(|&release| release == self).expect("ALL lists every release")
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.major().fmt(out)
    }
}

impl FromStr for Release {
    type Err = UnsupportedRelease;

    /// Accepts a major version or a full one: `23` or `23.1.5`.
    fn from_str(version: &str) -> Result<Self, Self::Err> {
        let major = version.split_once('.').map_or(version, |(major, _)| major);
        let release = major.parse().ok().and_then(|major| Self::from_major(major).ok());
        release.ok_or_else(|| UnsupportedRelease(version.into()))
    }
}

/// A version of LLVM that has no [`Release`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "ralab has no machine data for LLVM {0}; the supported releases are {supported}",
    supported = Release::ALL.map(|release| release.to_string()).join(", ")
)]
pub struct UnsupportedRelease(String);

#[cfg(test)]
mod tests {
    use super::Release;

    #[test]
    fn parses_major_and_full_versions() {
        for release in Release::ALL {
            assert_eq!(release.to_string().parse(), Ok(release));
            assert_eq!(format!("{release}.1.5").parse(), Ok(release));
        }
    }

    #[test]
    fn rejects_a_release_without_machine_data() {
        assert_eq!(
            Release::from_major(21).unwrap_err().to_string(),
            "ralab has no machine data for LLVM 21; the supported releases are 22, 23"
        );
        for version in ["", "2", "220", "24.0.0", "latest"] {
            assert!(version.parse::<Release>().is_err(), "{version}");
        }
    }
}
