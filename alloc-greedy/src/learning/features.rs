//! Rows of named features, and the scale of their values.

/// A column of a feature matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Feature {
    /// The name in a weights file.
    pub name: &'static str,
    /// The definition.
    pub about: &'static str,
}

/// A row of a feature matrix. Every value is finite.
pub trait Features {
    /// The columns, in order.
    const COLUMNS: &'static [Feature];

    /// Returns the values in the order of [`Self::COLUMNS`].
    fn to_row(&self) -> impl AsRef<[f32]>;
}

/// Declares a struct with one `f32` per feature. The doc comment of a field is the feature's definition.
macro_rules! define_features {
    ($(#[$attribute:meta])* $name:ident { $($(#[doc = $about:literal])+ $field:ident,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = $about])+ pub $field: f32,)*
        }

        impl Features for $name {
            const COLUMNS: &'static [Feature] =
                &[$(Feature { name: stringify!($field), about: concat!($($about),+).trim_ascii_start() },)*];

            #[inline]
            fn to_row(&self) -> impl AsRef<[f32]> {
                [$(self.$field,)*]
            }
        }
    };
}
pub(super) use define_features;

/// Added to a cost or a frequency before its logarithm is taken, since it may be 0.
pub(super) const COST_BIAS: f32 = 1e-2;
/// The same for a spill weight, which is a cost per program point.
pub(super) const WEIGHT_BIAS: f32 = 1e-5;
/// The upper bound on the argument of a logarithm. The weight of a minimal interval is infinite.
const MAX_AMOUNT: f32 = 1e9;

/// Returns the decimal logarithm of `amount`, which is positive.
#[inline]
pub(super) fn compute_log(amount: f32) -> f32 {
    amount.min(MAX_AMOUNT).log2() * std::f32::consts::LOG10_2
}

/// Returns the decimal logarithm of the ratio of two non-negative amounts, after adding `bias` to both.
#[inline]
pub(super) fn compute_log_ratio(numerator: f32, denominator: f32, bias: f32) -> f32 {
    compute_log((numerator.min(MAX_AMOUNT) + bias) / (denominator.min(MAX_AMOUNT) + bias))
}
