//! Reads `results.csv`, also after a spreadsheet or a formatter has rewritten it.

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use alloc_core::cost::{CostBreakdown, Score};
use anyhow::{Context, Result, anyhow, ensure};
use csv::StringRecord;
use hashbrown::HashMap;
use serde_json::{Map, Value};

use super::columns::{
    COST_PREFIX, ENTRY_COUNT, ESTIMATED_SIZE, LLVM_COMPILE, LLVM_RELEASE, LOWER_BOUND, LOWER_BOUND_PREFIX,
    REQUIRED_COLUMNS, WEAK_LINKAGE, WEIGHTED_PREFIX, is_text_column, unescape_formula,
};
use super::objects::convert_cell;
use super::row::{CompileMode, Row, Status};

/// Reads rows by the names of their columns, so that columns can be added in later releases.
pub struct RowReader {
    path: PathBuf,
    reader: csv::Reader<Box<dyn Read>>,
    /// The file is separated by semicolons, as spreadsheets save it where the decimal mark is a comma.
    has_decimal_commas: bool,
    header: StringRecord,
    columns: HashMap<String, usize>,
    record: StringRecord,
}

impl RowReader {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let mut file = BufReader::new(File::open(path)?);
            // No column name contains a delimiter, so the first one in the header is the file's.
            let delimiter =
                file.fill_buf()?.iter().copied().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
            // No column name contains a space either, so one in the header means that cells are padded.
            let is_padded =
                file.fill_buf()?.iter().take_while(|byte| !b"\r\n".contains(byte)).any(|&byte| byte == b' ');
            let input: Box<dyn Read> = if is_padded {
                let mut text = Vec::new();
                file.read_to_end(&mut text)?;
                Box::new(Cursor::new(strip_padding(&text, delimiter)))
            } else {
                Box::new(file)
            };
            let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(input);
            let mut header = reader.headers()?.clone();
            header.trim();
            let columns: HashMap<_, _> = header.iter().map(String::from).zip(0..).collect();
            for name in REQUIRED_COLUMNS {
                ensure!(columns.contains_key(name), "the header has no column `{name}`");
            }
            let has_decimal_commas = delimiter == b';';
            Ok(Self {
                path: path.into(),
                reader,
                has_decimal_commas,
                header,
                columns,
                record: StringRecord::new(),
            })
        };
        open().with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn header(&self) -> &StringRecord {
        &self.header
    }

    /// Returns the next row's cells, with decimal commas replaced by points. Skips blank rows.
    pub fn next_record(&mut self) -> Result<Option<&StringRecord>> {
        while self.reader.read_record(&mut self.record).with_context(|| self.path.display().to_string())? {
            if self.record.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            let position = self.record.position().cloned();
            ensure!(
                self.record.len() == self.header.len(),
                "{}:{}: the row has {} cells, but the header has {}",
                self.path.display(),
                position.map_or(0, |position| position.line()),
                self.record.len(),
                self.header.len()
            );
            if self.has_decimal_commas {
                let cells = self.header.iter().zip(&self.record);
                self.record = cells
                    .map(
                        |(name, cell)| {
                            if is_text_column(name) { cell.into() } else { cell.replace(',', ".") }
                        },
                    )
                    .collect();
                self.record.set_position(position);
            }
            return Ok(Some(&self.record));
        }
        Ok(None)
    }

    pub fn read_rows(mut self) -> Result<Vec<Row>> {
        std::iter::from_fn(|| self.next_row().transpose()).collect()
    }

    /// Parses the next row. Its `recorder` is `None`: counters and phase times are not read back.
    pub fn next_row(&mut self) -> Result<Option<Row>> {
        let Some(record) = self.next_record()? else { return Ok(None) };
        let line = record.position().map_or(0, csv::Position::line);
        self.parse_row().map(Some).with_context(|| format!("{}:{line}", self.path.display()))
    }

    /// The next row as a JSON object, without its empty cells.
    pub fn next_object(&mut self) -> Result<Option<Map<String, Value>>> {
        if self.next_record()?.is_none() {
            return Ok(None);
        }
        let cells = self.header.iter().zip(&self.record).filter(|(_, cell)| !cell.is_empty());
        Ok(Some(cells.map(|(name, cell)| (name.to_owned(), convert_cell(name, cell))).collect()))
    }

    fn parse_row(&self) -> Result<Row> {
        let get_text = |name| unescape_formula(self.get_cell(name)).to_owned();
        let status = Status::ALL.into_iter().find(|status| status.name() == self.get_cell("status").trim());
        let status = status.with_context(|| format!("unknown status `{}`", self.get_cell("status")))?;
        let cost = self.parse_number::<f64>("cost")?.filter(|cost| cost.is_finite() && *cost >= 0.0);
        ensure!(
            cost.is_some() || !status.is_scored(),
            "a row with status `{}` requires a non-negative cost",
            status.name()
        );
        Ok(Row {
            workload: get_text("workload"),
            function: get_text("function"),
            target: get_text("target"),
            allocator: get_text("allocator"),
            status,
            instrs: self.parse_number("instrs")?.unwrap_or(0),
            score: Score {
                count: self.parse_breakdown("")?,
                weighted: self.parse_breakdown(WEIGHTED_PREFIX)?,
                costs: self.parse_breakdown(COST_PREFIX)?,
                locals: self.parse_number("locals")?.unwrap_or(0),
            },
            cost: cost.unwrap_or(0.0),
            alloc_ns: self.parse_number("alloc_ns")?,
            recorder: None,
            input: get_text("input"),
            regs: self.parse_number("regs")?,
            variant: get_text("variant"),
            series: get_text("series"),
            swept: get_text("swept"),
            message: get_text("message"),
            llvm_release: self.parse_number(LLVM_RELEASE)?,
            llvm_compile: self.parse_compile_mode()?,
            lower_bound: self.parse_number(LOWER_BOUND)?,
            lower_bound_costs: self.parse_breakdown(LOWER_BOUND_PREFIX)?,
            entry_count: self.parse_number(ENTRY_COUNT)?,
            weak_linkage: self.parse_number::<u8>(WEAK_LINKAGE)?.is_some_and(|flag| flag != 0),
            estimated_size: self.parse_number(ESTIMATED_SIZE)?,
        })
    }

    fn parse_compile_mode(&self) -> Result<Option<CompileMode>> {
        let cell = self.get_cell(LLVM_COMPILE).trim();
        let mode = CompileMode::ALL.into_iter().find(|mode| mode.name() == cell);
        ensure!(mode.is_some() || cell.is_empty(), "unknown {LLVM_COMPILE} `{cell}`");
        Ok(mode)
    }

    fn get_cell(&self, name: &str) -> &str {
        self.columns.get(name).map_or("", |&column| &self.record[column])
    }

    fn parse_number<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let cell = Some(self.get_cell(name).trim()).filter(|cell| !cell.is_empty());
        let parse_cell = |cell: &str| {
            cell.parse().or_else(|_| {
                // Spreadsheets and data frames write integers as `189.0` or `1.89E+02`.
                let value: f64 =
                    cell.parse().map_err(|_| anyhow!("`{cell}` in column {name} is not a number"))?;
                let integer = value.to_string().parse();
                integer
                    .map_err(|_| anyhow!("`{cell}` in column {name} is not a non-negative integer in range"))
            })
        };
        cell.map(parse_cell).transpose()
    }

    fn parse_breakdown<T: FromStr + Default>(&self, prefix: &str) -> Result<CostBreakdown<T>> {
        let parse_kind = |name| self.parse_number(&[prefix, name].concat()).map(Option::unwrap_or_default);
        Ok(CostBreakdown {
            spills: parse_kind("spills")?,
            reloads: parse_kind("reloads")?,
            copies: parse_kind("copies")?,
            remats: parse_kind("remats")?,
            saves: parse_kind("saves")?,
            restores: parse_kind("restores")?,
            jumps: parse_kind("jumps")?,
        })
    }
}

/// Removes the spaces around each cell of the CSV `text`. The `csv` crate's trimming does not suffice,
/// because it recognizes an opening quote only as the first byte of a cell.
fn strip_padding(text: &[u8], delimiter: u8) -> Vec<u8> {
    let is_separator = |byte: &u8| [delimiter, b'\r', b'\n'].contains(byte);
    let (mut stripped, mut is_quoted) = (Vec::with_capacity(text.len()), false);
    for &byte in text {
        // An escaped quote is doubled, so it toggles the state twice.
        is_quoted ^= byte == b'"';
        if !is_quoted && is_separator(&byte) {
            while stripped.pop_if(|last| *last == b' ').is_some() {}
        }
        if is_quoted || byte != b' ' || !stripped.last().is_none_or(is_separator) {
            stripped.push(byte);
        }
    }
    stripped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::results::write_csv;

    #[test]
    fn padding_is_stripped_outside_quotes_only() {
        let stripped = strip_padding(b" a , b c,  \"d, \"\" ,e\" \r\n 1, , 3", b',');
        assert_eq!(String::from_utf8(stripped).unwrap(), "a,b c,\"d, \"\" ,e\"\r\n1,,3");
    }

    #[test]
    fn row_round_trips_with_formulas_escaped() {
        let breakdown = CostBreakdown {
            spills: 1.0,
            reloads: 2.0,
            copies: 3.0,
            remats: 4.0,
            saves: 5.0,
            restores: 6.0,
            jumps: 7.5,
        };
        let count = CostBreakdown { remats: 8, jumps: 9, ..CostBreakdown::default() };
        let row = Row {
            workload: "'quoted".into(),
            function: "=HYPERLINK(\"x\",\n1)".into(),
            status: Status::Ok,
            score: Score {
                count,
                weighted: breakdown,
                costs: CostBreakdown { copies: 0.25, ..breakdown },
                locals: 3,
            },
            cost: 12.5,
            alloc_ns: Some(77),
            regs: Some(6),
            message: "last".into(),
            llvm_release: Some(23),
            llvm_compile: Some(CompileMode::Restarted),
            lower_bound: Some(11.25),
            lower_bound_costs: CostBreakdown { saves: 0.5, ..breakdown },
            entry_count: Some(5_000_000_000),
            weak_linkage: true,
            estimated_size: Some(41),
            ..Row::default()
        };
        let file = tempfile::NamedTempFile::new().unwrap();
        write_csv(std::slice::from_ref(&row), file.as_file()).unwrap();

        let open = || RowReader::open(file.path()).unwrap();
        assert_eq!(format!("{:?}", open().next_row().unwrap().unwrap()), format!("{row:?}"));
        assert!(open().next_record().unwrap().unwrap()[1].starts_with("'="));
        assert_eq!(open().next_object().unwrap().unwrap()["function"], *row.function);
    }
}
