//! Macros that declare options once, as typed fields with their names, help text, domains and defaults.

/// Declares a struct with one field per option. The doc comment of a field is the option's help text.
///
/// The struct gets `Default`, `describe_options` and `with_options`.
///
/// ```
/// use alloc_core::{Domain, Options, define_options};
///
/// define_options! {
///     /// The options of a coloring allocator.
///     pub struct Config {
///         /// Maximum number of coalescing rounds.
///         max_rounds "max-rounds": u32 = 4, Domain::Count { max: 100 };
///     }
/// }
///
/// let options = Options::parse("max-rounds=7", &Config::default().describe_options())?;
/// assert_eq!(Config::default().with_options(&options).max_rounds, 7);
/// # Ok::<(), alloc_core::OptionError>(())
/// ```
#[macro_export]
macro_rules! define_options {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $config:ident {
            $($(#[doc = $about:literal])+ $field:ident $name:literal: $type:ty = $default:expr, $domain:expr;)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq)]
        $visibility struct $config {
            $($(#[doc = $about])+ pub $field: $type,)*
        }

        impl Default for $config {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        impl $config {
            /// Describes each option, with its value in `self` as the default.
            pub fn describe_options(&self) -> Vec<$crate::OptionInfo> {
                vec![$($crate::OptionInfo {
                    name: $name,
                    about: concat!($($about),+).trim_start(),
                    default: self.$field.to_string(),
                    domain: $domain,
                },)*]
            }

            /// Overrides the fields that `options` sets.
            pub fn with_options(self, options: &$crate::Options) -> Self {
                Self { $($field: options.get($name).unwrap_or(self.$field),)* }
            }
        }
    };
}

/// Declares enums for options that take one of several names. Each gets `FromStr`, `Display` and `DOMAIN`.
#[macro_export]
macro_rules! define_choices {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident { $($(#[$variant_attribute:meta])* $variant:ident = $text:literal),* $(,)? }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($(#[$variant_attribute])* $variant),* }

        impl $name {
            /// The names of the variants, as the domain of an option.
            pub const DOMAIN: $crate::Domain = $crate::Domain::Choice(&[$($text),*]);
        }

        impl ::std::str::FromStr for $name {
            type Err = ();

            fn from_str(text: &str) -> Result<Self, ()> {
                match text { $($text => Ok(Self::$variant),)* _ => Err(()) }
            }
        }

        impl ::std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut ::std::fmt::Formatter) -> ::std::fmt::Result {
                formatter.write_str(match self { $(Self::$variant => $text),* })
            }
        }
    )*};
}
