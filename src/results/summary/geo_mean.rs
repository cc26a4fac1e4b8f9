//! The mean that allocators are compared by.

/// A geometric mean over functions, each weighted by its instruction count.
#[derive(Clone, Copy, Debug, Default)]
pub struct GeoMean {
    weighted_log_sum: f64,
    weight_sum: f64,
}

impl GeoMean {
    /// Adds `value` with weight `instrs`.
    pub fn add(&mut self, value: f64, instrs: u64) {
        self.weighted_log_sum += instrs as f64 * value.ln();
        self.weight_sum += instrs as f64;
    }

    /// The mean, or `None` if the total weight is 0.
    pub fn get(self) -> Option<f64> {
        (self.weight_sum > 0.0).then(|| (self.weighted_log_sum / self.weight_sum).exp())
    }
}
