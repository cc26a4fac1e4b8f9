//! How MIR differs between LLVM releases, and which release a text belongs to.
//!
//! MIR has no version field. Each row of [`DIFFERENCES`] is a construct that only a range of releases
//! has, so finding it is evidence of the release. Text without evidence is read as the default release.
//! Opcodes, registers, classes and operand counts are not listed: they are in each release's machine data.
//!
//! A newer release is detected only if it prints a key that no supported release has, or if clang's
//! version is in the IR. One that changes only its machine data cannot be distinguished from the newest here.

use std::ops::RangeInclusive;

use memchr::memmem;

use super::cursor::{Cursor, contains, parse_leading_number, split_once};
use super::ir::{IrIndex, get_line_prefix};
use super::yaml::{Section, Token, get_offset_in};
use super::{Result, count_lines, error};
use crate::Release;

/// Syntax that only some releases have.
struct Difference {
    /// The major versions that have it.
    releases: RangeInclusive<u32>,
    /// How error messages name it.
    description: &'static str,
    syntax: Syntax,
}

enum Syntax {
    /// A top-level key of a function.
    FunctionKey(&'static str),
    /// A key of `frameInfo`.
    FrameKey(&'static str),
    /// A key of `frameInfo` whose value is a quoted string.
    QuotedFrameValue(&'static str),
    /// A function that LLVM printed has no such key in `frameInfo`. Hand-written MIR may omit any key.
    MissingFrameKey(&'static str),
    /// In this section, a line has this text, and the predicate accepts the rest of the line.
    Text(&'static str, &'static str, fn(&str) -> bool),
}

const LATEST: u32 = u32::MAX;

#[rustfmt::skip]
const DIFFERENCES: [Difference; 12] = {
    use Syntax::*;
    const fn build_row(releases: RangeInclusive<u32>, description: &'static str, syntax: Syntax) -> Difference {
        Difference { releases, description, syntax }
    }
    [
        build_row(0..=20, "`hasEHCatchret`", FunctionKey("hasEHCatchret")),
        build_row(0..=21, "a `savePoint` that is not a list", QuotedFrameValue("savePoint")),
        build_row(0..=22, "llc's output without `framePointerPolicy`", MissingFrameKey("framePointerPolicy")),
        build_row(0..=22, "SUBREG_TO_REG with an immediate", Text("body", "SUBREG_TO_REG ", starts_with_digit)),
        build_row(23..=LATEST, "SUBREG_TO_REG without an immediate", Text("body", "SUBREG_TO_REG ", lacks_immediate)),
        build_row(23..=LATEST, "`framePointerPolicy`", FrameKey("framePointerPolicy")),
        build_row(23..=LATEST, "`prefetch-targets`", FunctionKey("prefetch-targets")),
        build_row(23..=LATEST, "`split-from`", Text("registers", "split-from:", |_| true)),
        build_row(23..=LATEST, "`assigned-phys`", Text("registers", "assigned-phys:", |_| true)),
        build_row(23..=LATEST, "the `lr-split` flag", Text("body", " lr-split ", |_| true)),
        build_row(23..=LATEST, "inline assembly with symbolic flags", Text("body", "INLINEASM", has_symbolic_flags)),
        build_row(23..=LATEST, "an integer or floating-point memory type", Text("body", " :: (", has_typed_access)),
    ]
};

fn starts_with_digit(text: &str) -> bool {
    parse_leading_number(text.trim_ascii_start()).is_some()
}

fn lacks_immediate(operands: &str) -> bool {
    !starts_with_digit(operands) && contains(operands, b"%subreg.")
}

/// Whether the operand after the assembly string is a word such as `sideeffect`, and not a number.
fn has_symbolic_flags(operands: &str) -> bool {
    let mut cursor = Cursor::new(operands);
    cursor.take_raw_operands(true).is_ok() && cursor.eat(b",") && {
        cursor.skip_blanks();
        cursor.peek().is_ascii_lowercase()
    }
}

/// Whether a memory operand has a type such as `(i64)` or `(<4 x f32>)`, where others have `(s64)`.
fn has_typed_access(memory_operands: &str) -> bool {
    memory_operands.split('(').skip(1).filter_map(|rest| split_once(rest, b")")).any(|(access_type, _)| {
        let element = access_type.rsplit(' ').next().unwrap_or_default().trim_end_matches('>');
        let bits = element.strip_prefix('i').or(element.strip_prefix('f')).or(element.strip_prefix("bf"));
        bits.is_some_and(|bits| bits.parse::<u32>().is_ok())
    })
}

/// Whether every supported release has this top-level key.
#[rustfmt::skip]
fn is_common_function_key(key: &str) -> bool {
    matches!(
        key,
        "name" | "alignment" | "exposesReturnsTwice" | "legalized" | "regBankSelected" | "selected"
            | "failedISel" | "tracksRegLiveness" | "hasWinCFI" | "noPhis" | "isSSA" | "noVRegs" | "hasFakeUses"
            | "callsEHReturn" | "callsUnwindInit" | "hasEHContTarget" | "hasEHScopes" | "hasEHFunclets"
            | "isOutlined" | "debugInstrRef" | "failsVerification" | "tracksDebugUserValues" | "registers"
            | "liveins" | "calleeSavedRegisters" | "frameInfo" | "fixedStack" | "stack" | "entry_values"
            | "callSites" | "debugValueSubstitutions" | "constants" | "machineFunctionInfo" | "jumpTable"
            | "machineMetadataNodes" | "calledGlobals" | "body"
    )
}

/// Whether every supported release has this key in `frameInfo`, or in a save or restore point there.
#[rustfmt::skip]
fn is_common_frame_key(key: &str) -> bool {
    matches!(
        key,
        "isFrameAddressTaken" | "isReturnAddressTaken" | "hasStackMap" | "hasPatchPoint" | "stackSize"
            | "offsetAdjustment" | "maxAlignment" | "adjustsStack" | "hasCalls" | "stackProtector"
            | "functionContext" | "maxCallFrameSize" | "cvBytesOfCalleeSavedRegisters" | "hasOpaqueSPAdjustment"
            | "hasVAStart" | "hasMustTailInVarArgFunc" | "hasTailCall" | "isCalleeSavedInfoValid"
            | "localFrameSize" | "savePoint" | "restorePoint" | "point" | "registers"
    )
}

/// An occurrence of a [`Difference`] in a function.
struct Evidence<'s, 'a> {
    difference: &'static Difference,
    section: &'s Section<'a>,
    /// The matching slice of `section`.
    text: &'a str,
}

impl Evidence<'_, '_> {
    fn allows(&self, release: Release) -> bool {
        self.difference.releases.contains(&release.major())
    }

    /// Fails unless `release` has the syntax.
    fn check_release(&self, release: Release) -> Result<()> {
        if self.allows(release) {
            return Ok(());
        }
        let Difference { releases, description, .. } = self.difference;
        let range = match (*releases.start(), *releases.end()) {
            (first, LATEST) => format!("{first} or later"),
            (0, last) => format!("{last} or earlier"),
            (first, last) => format!("{first} to {last}"),
        };
        let conflict = match Release::ALL.into_iter().any(|release| self.allows(release)) {
            true => format!("but the file is read as LLVM {release}"),
            false => format!("and ralab has machine data only for LLVM {}", format_supported_releases()),
        };
        error(
            self.section.get_line_of(self.text),
            format!("{description} is MIR of LLVM {range}, {conflict}"),
        )
    }
}

fn format_supported_releases() -> String {
    Release::ALL.map(|release| release.to_string()).join(", ")
}

/// What one function's text shows of its release.
pub(super) struct Fingerprint<'s, 'a> {
    evidence: Vec<Evidence<'s, 'a>>,
    /// The first key that no supported release has, with its section.
    unknown_key: Option<(&'s Section<'a>, &'a str)>,
}

impl<'s, 'a> Fingerprint<'s, 'a> {
    pub fn new(sections: &'s [Section<'a>]) -> Self {
        let mut fingerprint = Self { evidence: Vec::new(), unknown_key: None };
        let find_section = |key: &str| sections.iter().find(|section| section.key == key);
        for section in sections.iter().filter(|section| !is_common_function_key(section.key)) {
            fingerprint.add_key(
                section,
                section.key,
                |syntax| matches!(syntax, Syntax::FunctionKey(key) if *key == section.key),
            );
        }
        let frame_info = find_section("frameInfo");
        if let Some(section) = frame_info {
            fingerprint.add_frame_keys(section);
        }

        // LLVM prints both of these even with -simplify-mir. The keys of such a function determine its release,
        // so its long sections are not searched.
        let printed_frame_info = frame_info.filter(|_| find_section("hasFakeUses").is_some());
        for difference in &DIFFERENCES {
            let occurrence = match (&difference.syntax, printed_frame_info) {
                (Syntax::MissingFrameKey(key), Some(section)) => {
                    (!section.text.contains(key)).then_some((section, section.key))
                }
                (&Syntax::Text(key, needle, accepts), None) => find_section(key)
                    .and_then(|section| Some((section, find_text(section.text, needle, accepts)?))),
                _ => None,
            };
            fingerprint.evidence.extend(occurrence.map(|(section, text)| Evidence {
                difference,
                section,
                text,
            }));
        }
        fingerprint
    }

    fn add_frame_keys(&mut self, section: &'s Section<'a>) {
        for token in section.tokens() {
            let Token::Field(key, value) = token else { continue };
            if !is_common_frame_key(key) {
                self.add_key(
                    section,
                    key,
                    |syntax| matches!(syntax, Syntax::FrameKey(known) if *known == key),
                );
            } else if value.starts_with(['\'', '"']) {
                self.add_match(
                    section,
                    key,
                    |syntax| matches!(syntax, Syntax::QuotedFrameValue(known) if *known == key),
                );
            }
        }
    }

    /// Adds a key that is not common to all supported releases.
    fn add_key(&mut self, section: &'s Section<'a>, key: &'a str, is_match: impl Fn(&Syntax) -> bool) {
        if !self.add_match(section, key, is_match) {
            self.unknown_key.get_or_insert((section, key));
        }
    }

    /// Returns whether a row of [`DIFFERENCES`] matches.
    fn add_match(
        &mut self,
        section: &'s Section<'a>,
        text: &'a str,
        is_match: impl Fn(&Syntax) -> bool,
    ) -> bool {
        let difference = DIFFERENCES.iter().find(|difference| is_match(&difference.syntax));
        self.evidence.extend(difference.map(|difference| Evidence { difference, section, text }));
        difference.is_some()
    }

    /// The release that the evidence points to, or `None` if there is no evidence. Where it allows several
    /// releases or none, the default is preferred, then the oldest.
    pub fn infer_release(&self) -> Option<Release> {
        let first = self.evidence.first()?;
        let candidates = || [Release::default()].into_iter().chain(Release::ALL);
        let consistent =
            candidates().find(|&release| self.evidence.iter().all(|evidence| evidence.allows(release)));
        Some(consistent.or_else(|| candidates().find(|&release| first.allows(release))).unwrap_or_default())
    }

    /// Fails if the function has syntax that belongs to other releases than `release`.
    pub fn check_release(&self, release: Release) -> Result<()> {
        self.evidence.iter().try_for_each(|evidence| evidence.check_release(release))
    }

    /// Fails on an unknown key, as llc does.
    pub fn check_keys(&self) -> Result<()> {
        let Some((section, key)) = self.unknown_key else { return Ok(()) };
        error(
            section.get_line_of(key),
            format!(
                "unknown key `{key}`: it is misspelled, or from another LLVM release than {}",
                format_supported_releases()
            ),
        )
    }
}

/// The first `needle` outside a comment for which `accepts` holds of the rest of its line.
fn find_text<'a>(text: &'a str, needle: &str, accepts: fn(&str) -> bool) -> Option<&'a str> {
    memmem::find_iter(text.as_bytes(), needle).find_map(|start| {
        let (line_prefix, rest) = (get_line_prefix(text, start), &text[start..]);
        let is_code = !line_prefix.contains([';', '#', '"']);
        (is_code && accepts(Cursor::new(&rest[needle.len()..]).take_line())).then_some(rest)
    })
}

/// Fails if a clang newer than all supported releases made the IR. An older clang proves nothing, since
/// llc reads the IR of older releases.
pub(super) fn check_producer(ir: &str, index: &IrIndex) -> Result<()> {
    const PREFIX: &str = "clang version ";
    let newest = Release::ALL[Release::ALL.len() - 1];
    // LLVM prints metadata after all functions, so their bodies need not be searched.
    let last_definition = index.definitions.values().copied().max().unwrap_or(0);
    for start in
        memmem::find_iter(&ir.as_bytes()[last_definition..], PREFIX).map(|start| last_definition + start)
    {
        let line = get_line_prefix(ir, start);
        if let Some((major, _)) = parse_leading_number(&ir[start + PREFIX.len()..])
            && major > newest.major()
            && line.starts_with('!')
            && let Err(unsupported) = Release::from_major(major)
        {
            let line_number = count_lines(&ir[..get_offset_in(ir, line)]) + 1;
            return error(line_number, format!("the IR is from clang {major}: {unsupported}"));
        }
    }
    Ok(())
}
