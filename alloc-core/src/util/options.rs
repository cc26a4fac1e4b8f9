//! Allocator options, declared once so that they can be parsed, listed and fuzzed.

use std::fmt;
use std::str::FromStr;

/// One option of an allocator.
#[derive(Clone, Debug, PartialEq)]
pub struct OptionInfo {
    /// The name on the command line.
    pub name: &'static str,
    /// The help text.
    pub about: &'static str,
    /// The default value, as a user would write it.
    pub default: String,
    /// The valid values.
    pub domain: Domain,
}

/// The valid values of an option.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Domain {
    /// `true` or `false`.
    Switch,
    /// An integer from 0 to `max`.
    Count {
        /// The inclusive upper bound.
        max: u32,
    },
    /// A number from 0 to `max`.
    Amount {
        /// The inclusive upper bound.
        max: f32,
    },
    /// One of these names.
    Choice(&'static [&'static str]),
    /// The path of a file that the allocator reads when it is created.
    File,
}

impl Domain {
    fn accepts(self, value: &str) -> bool {
        match self {
            Self::Switch => value.parse::<bool>().is_ok(),
            Self::Count { max } => value.parse::<u32>().is_ok_and(|count| count <= max),
            Self::Amount { max } => value.parse::<f32>().is_ok_and(|amount| (0.0..=max).contains(&amount)),
            Self::Choice(choices) => choices.contains(&value),
            Self::File => !value.is_empty(),
        }
    }
}

impl fmt::Display for Domain {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Switch => write!(formatter, "true or false"),
            Self::Count { max } => write!(formatter, "a whole number from 0 to {max}"),
            Self::Amount { max } => write!(formatter, "a number from 0 to {max}"),
            Self::Choice(choices) => write!(formatter, "one of {}", choices.join(", ")),
            Self::File => write!(formatter, "the path of a file"),
        }
    }
}

/// An invalid option string.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum OptionError {
    /// The option is not declared.
    #[error("unknown option `{name}`{}", nearest.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default())]
    Unknown {
        /// The name that was given.
        name: String,
        /// A declared option with a similar name.
        nearest: Option<&'static str>,
    },
    /// The value is outside the option's domain.
    #[error("option `{name}` takes {domain}, not `{value}`")]
    BadValue {
        /// The option.
        name: &'static str,
        /// The value that was given.
        value: String,
        /// The valid values.
        domain: Domain,
    },
    /// The file that an option names cannot be read, or is malformed.
    #[error("option `{name}`: {message}")]
    BadFile {
        /// The option.
        name: &'static str,
        /// The path and the cause.
        message: String,
    },
    /// The option is set more than once.
    #[error("option `{name}` is given twice")]
    Repeated {
        /// The option.
        name: &'static str,
    },
}

/// The options that a user set. Each is declared, and has a value within its domain.
#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(&'static str, String)>);

impl Options {
    /// Parses `name=value,name=value` against the `declared` options. A switch without a value is `true`.
    pub fn parse(text: &str, declared: &[OptionInfo]) -> Result<Self, OptionError> {
        let mut settings = Vec::new();
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let (name, value) =
                setting.split_once('=').map_or((setting, None), |(n, v)| (n.trim(), Some(v.trim())));
            let Some(&OptionInfo { name, domain, .. }) = declared.iter().find(|info| info.name == name)
            else {
                let nearest = find_nearest_name(name, declared.iter().map(|info| info.name));
                return Err(OptionError::Unknown { name: name.into(), nearest });
            };
            let value = value.unwrap_or(if domain == Domain::Switch { "true" } else { "" }).to_owned();
            if !domain.accepts(&value) {
                return Err(OptionError::BadValue { name, value, domain });
            }
            if settings.iter().any(|&(earlier, _)| earlier == name) {
                return Err(OptionError::Repeated { name });
            }
            settings.push((name, value));
        }
        Ok(Self(settings))
    }

    /// The value given for `name`, if any.
    ///
    /// # Panics
    /// If `T` cannot hold the values of the option's domain.
    pub fn get<T: FromStr>(&self, name: &str) -> Option<T> {
        let (_, value) = self.0.iter().find(|&&(option, _)| option == name)?;
        Some(
            value.parse().unwrap_or_else(|_| {
                panic!("the type of option `{name}` cannot represent the value `{value}`")
            }),
        )
    }
}

/// The candidate that `name` most likely misspells or abbreviates, or `None` if no candidate is near.
///
/// Ignoring case, a candidate is near if the edit distance is at most a third of the longer name's length
/// (one edit for names of two characters), or if it contains a `name` of three or more characters.
pub fn find_nearest_name<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let name_length = name.chars().count();
    let compute_relative_distance = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        let candidate_length = candidate.chars().count();
        let max_length = name_length.max(candidate_length);
        let max_distance = (max_length / 3).max(usize::from(max_length > 1));
        // The length difference is a lower bound on the distance, which takes quadratic time to compute.
        let length_difference = name_length.abs_diff(candidate_length);
        let distance = if name_length >= 3 && candidate.contains(&name) {
            length_difference
        } else {
            (length_difference <= max_distance)
                .then(|| strsim::damerau_levenshtein(&name, &candidate))
                .filter(|&distance| distance <= max_distance)?
        };
        Some(distance as f64 / max_length as f64)
    };
    let near = candidates
        .into_iter()
        .filter_map(|candidate| Some((compute_relative_distance(candidate)?, candidate)));
    near.min_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, candidate)| candidate)
}

/// The suffix for an error message about an unknown `name`. It is empty if no candidate is
/// [near](find_nearest_name).
///
/// ```
/// use alloc_core::format_suggestion;
///
/// assert_eq!(format_suggestion("gredy", ["greedy", "linear"]), "; did you mean `greedy`?");
/// assert_eq!(format_suggestion("pbqp", ["greedy", "linear"]), "");
/// ```
pub fn format_suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    find_nearest_name(name, candidates)
        .map(|nearest| format!("; did you mean `{nearest}`?"))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn declare_options() -> Vec<OptionInfo> {
        let option = |name, domain| OptionInfo { name, about: "", default: String::new(), domain };
        vec![option("remat", Domain::Switch), option("lcr-max-depth", Domain::Count { max: 9 })]
    }

    #[test]
    fn parses_values_and_switches_without_values() {
        let options = Options::parse("remat, lcr-max-depth = 3", &declare_options()).unwrap();
        assert_eq!(options.get("remat"), Some(true));
        assert_eq!(options.get("lcr-max-depth"), Some(3u32));
    }

    #[test]
    fn suggests_only_near_names() {
        let candidates = ["greedy", "linear", "huge-size-for-split", "sp", "x"];
        let find = |name| find_nearest_name(name, candidates);
        assert_eq!(find("gredy"), Some("greedy"));
        assert_eq!(find("LINAER"), Some("linear"));
        assert_eq!(find("huge-size"), Some("huge-size-for-split"));
        assert_eq!(find("spp"), Some("sp"));
        for name in ["", "y", "basic", "coloring", "ee"] {
            assert_eq!(find(name), None, "{name}");
        }
    }

    #[test]
    fn errors_name_the_option_and_the_cause() {
        let message = |text| Options::parse(text, &declare_options()).unwrap_err().to_string();
        assert_eq!(message("lcr-depth=1"), "unknown option `lcr-depth`; did you mean `lcr-max-depth`?");
        assert_eq!(
            message("lcr-max-depth=10"),
            "option `lcr-max-depth` takes a whole number from 0 to 9, not `10`"
        );
        assert_eq!(message("verbose"), "unknown option `verbose`");
        assert_eq!(message("remat,remat=false"), "option `remat` is given twice");
    }
}
