//! Rows as JSON objects.

use anyhow::Result;
use serde_json::{Map, Value};

use super::columns::{is_text_column, unescape_formula, write_csv};
use super::row::Row;

/// Returns the value of a cell of the column `name`, which is null if the cell is empty.
pub fn convert_cell(name: &str, cell: &str) -> Value {
    if cell.is_empty() {
        return Value::Null;
    }
    let number = if is_text_column(name) { None } else { cell.parse().ok() };
    number.map_or_else(|| unescape_formula(cell).into(), Value::Number)
}

/// Returns an object for each of `rows`, with every column of `results.csv`.
pub fn convert_rows(rows: &[Row]) -> Result<Vec<Map<String, Value>>> {
    let mut text = Vec::new();
    write_csv(rows, &mut text)?;
    let mut reader = csv::Reader::from_reader(&*text);
    let header = reader.headers()?.clone();
    let convert_record = |record: csv::Result<csv::StringRecord>| {
        Ok(header.iter().zip(&record?).map(|(name, cell)| (name.into(), convert_cell(name, cell))).collect())
    };
    reader.records().map(convert_record).collect()
}
