//! The assignment of colors to allocators.

use plotters::style::RGBColor;

use super::canvas::SeriesStyle;

/// Okabe and Ito's colors, followed by some of Paul Tol's. Both sets are colorblind-safe.
const COLORS: [RGBColor; 12] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xe6, 0x9f, 0x00),
    RGBColor(0x40, 0x40, 0x40),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x88, 0x22, 0x55),
    RGBColor(0x99, 0x99, 0x33),
    RGBColor(0x33, 0x22, 0x88),
    RGBColor(0xaa, 0xaa, 0xaa),
    RGBColor(0xdd, 0xcc, 0x77),
];

/// These allocators have the same color in every run: the entry of [`COLORS`] with the same index.
const BUILT_IN_ALLOCATORS: [&str; 8] = [
    "greedy",
    "linear",
    "llvm-greedy",
    "greedy:preset=llvm",
    "llvm-basic",
    "llvm-pbqp",
    "regalloc2-ion",
    "regalloc2-fast",
];
/// The number of leading colors that are never given to another allocator.
const RESERVED_COLOR_COUNT: usize = 3;

/// The colors of the parts of a stacked bar. Their lightness rises in even steps, so they differ in grayscale.
const PART_COLORS: [RGBColor; 7] = [
    RGBColor(0x2a, 0x0a, 0x45),
    RGBColor(0x3b, 0x3f, 0x8f),
    RGBColor(0x24, 0x74, 0x8e),
    RGBColor(0x2a, 0xa5, 0x86),
    RGBColor(0x8c, 0xc6, 0x4a),
    RGBColor(0xf2, 0xd4, 0x3a),
    RGBColor(0xe9, 0xe9, 0xe9),
];

/// Returns the legend of stacked bars whose parts are `names`.
pub(super) fn create_part_styles<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<SeriesStyle> {
    let create_style =
        |(name, color): (&str, _)| SeriesStyle { label: name.into(), color, shape: SeriesStyle::SQUARE };
    names.into_iter().zip(PART_COLORS).map(create_style).collect()
}

/// The colors of the allocators in one run.
pub struct ColorMap(Vec<(String, usize)>);

impl ColorMap {
    pub fn new<'a>(allocators: impl IntoIterator<Item = &'a str>) -> Self {
        let allocators: indexmap::IndexSet<&str> = allocators.into_iter().collect();
        let is_unused = |&index: &usize| {
            BUILT_IN_ALLOCATORS.get(index).is_none_or(|built_in| !allocators.contains(built_in))
        };
        let mut unused_indices = (RESERVED_COLOR_COUNT..COLORS.len()).filter(is_unused).chain(COLORS.len()..);
        let assign_index = |name| {
            BUILT_IN_ALLOCATORS
                .iter()
                .position(|&built_in| built_in == name)
                .or_else(|| unused_indices.next())
        };
        let indices = allocators.iter().copied().filter_map(assign_index);
        Self(allocators.iter().map(|&name| name.to_owned()).zip(indices).collect())
    }

    /// Returns the unique index of `allocator`, which also selects its marker.
    pub(super) fn get_index(&self, allocator: &str) -> usize {
        self.0.iter().find(|(name, _)| name == allocator).map_or(0, |&(_, index)| index)
    }

    pub fn get_color(&self, allocator: &str) -> RGBColor {
        let (index, shared_colors) = (self.get_index(allocator), &COLORS[RESERVED_COLOR_COUNT..]);
        COLORS
            .get(index)
            .copied()
            .unwrap_or_else(|| shared_colors[(index - RESERVED_COLOR_COUNT) % shared_colors.len()])
    }

    /// Returns the color of `allocator` at point `index` of a sweep with `count` points, from lightest to
    /// unmodified.
    pub(super) fn get_shade(&self, allocator: &str, index: usize, count: usize) -> RGBColor {
        const MAX_WHITENESS: f64 = 0.7;
        let whiteness = MAX_WHITENESS * (count - 1 - index) as f64 / (count - 1).max(2) as f64;
        let RGBColor(red, green, blue) = self.get_color(allocator);
        let lighten = |part: u8| part + (f64::from(u8::MAX - part) * whiteness) as u8;
        RGBColor(lighten(red), lighten(green), lighten(blue))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_bar_differ_in_grayscale() {
        let lumas = PART_COLORS.map(|RGBColor(red, green, blue)| {
            0.3 * f64::from(red) + 0.59 * f64::from(green) + 0.11 * f64::from(blue)
        });
        assert!(lumas.windows(2).all(|pair| pair[1] - pair[0] > 20.0), "{lumas:?}");
    }

    #[test]
    fn built_in_allocators_keep_their_colors_and_others_differ() {
        let color_map = ColorMap::new(["mine", "llvm-basic", "linear"]);
        assert_eq!(color_map.get_color("linear"), ColorMap::new(["linear"]).get_color("linear"));
        assert_eq!(["mine", "llvm-basic", "linear"].map(|name| color_map.get_index(name)), [3, 4, 1]);

        let names: Vec<String> = (0..40).map(|number| number.to_string()).collect();
        let large_map = ColorMap::new(names.iter().map(String::as_str));
        assert!(names.iter().all(|name| large_map.get_color(name) != color_map.get_color("linear")));
    }

    #[test]
    fn a_sweep_ranges_from_light_to_the_base_color() {
        let color_map = ColorMap::new(["greedy"]);
        let shades = [0, 1, 2].map(|index| color_map.get_shade("greedy", index, 3));
        assert_eq!(shades.map(|get_shade| get_shade.0), [178, 89, 0]);
        assert_eq!([shades[2], color_map.get_shade("greedy", 0, 1)], [color_map.get_color("greedy"); 2]);
    }
}
