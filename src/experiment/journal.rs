//! The finished jobs of a run, stored on disk so that an interrupted run can resume.
//!
//! The journal is a directory with one *entry* per finished job and one empty *timeout marker* per
//! allocation that timed out. An entry is a CSV file with its own header, because jobs may differ in their
//! custom columns. Its name is a hash of everything that its rows depend on, so a stale entry is never found.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use hashbrown::HashSet;
use ralab_llvm::cache;
use ralab_llvm::files::compute_sha256;

use crate::results::{Columns, InputRecord, Row, write_csv};

/// The length of a key, in hexadecimal digits. A timeout marker's name is a key with a suffix.
const KEY_LENGTH: usize = 64;

pub struct Journal {
    directory: PathBuf,
    /// Identifies everything that the rows depend on, other than the job.
    fingerprint: String,
    /// The intact entries and the timeout markers that existed when the run started.
    existing_files: HashSet<String>,
}

impl Journal {
    /// Only entries that were stored with the same `fingerprint` are reused. The caller must hold the lock
    /// on `output_directory`.
    pub fn open(output_directory: &Path, fingerprint: String) -> Result<Self> {
        let directory = output_directory.join(".partial");
        fs::create_dir_all(&directory)
            .with_context(|| format!("cannot write in {}", output_directory.display()))?;
        let mut existing_files = list_journal_files(&directory)?;
        existing_files
            .retain(|name| name.len() > KEY_LENGTH || cache::read_entry(&directory.join(name)).is_some());
        Ok(Self { directory, fingerprint, existing_files })
    }

    /// Returns the name of the entry for the job that `record` describes.
    pub fn compute_key(&self, record: &InputRecord) -> String {
        compute_sha256(format!("{} {} {} {}", self.fingerprint, record.index, record.input, record.sha256))
    }

    /// Whether an earlier run left the entry or timeout marker `name`.
    pub fn contains(&self, name: &str) -> bool {
        self.existing_files.contains(name)
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub fn store_rows(&self, record: &InputRecord, rows: &[Row]) -> Result<()> {
        let mut text = Vec::new();
        write_csv(rows, &mut text)?;
        cache::write_entry(&self.get_path(&self.compute_key(record)), &text)
    }

    /// Writes the entries of `records` as one CSV file, which has the custom columns of all of them.
    pub fn write_csv(&self, records: &[InputRecord], out: &mut dyn io::Write) -> Result<()> {
        let mut columns = Columns::default();
        for record in records {
            columns.add_custom_columns(csv::Reader::from_reader(&*self.read_entry(record)?).headers()?);
        }
        let header_line = columns.list_names().join(",") + "\n";
        out.write_all(header_line.as_bytes())?;
        for record in records {
            let entry = self.read_entry(record)?;
            if let Some(rows) = entry.strip_prefix(header_line.as_bytes()) {
                out.write_all(rows)?;
                continue;
            }
            let (mut reader, mut writer) =
                (csv::Reader::from_reader(&*entry), csv::Writer::from_writer(&mut *out));
            let column_map = columns.map_from(reader.headers()?);
            for cells in reader.records() {
                writer.write_record(column_map.reorder_cells(&cells?))?;
            }
            writer.flush()?;
        }
        Ok(())
    }

    fn read_entry(&self, record: &InputRecord) -> Result<Vec<u8>> {
        let path = self.get_path(&self.compute_key(record));
        cache::read_entry(&path).with_context(|| format!("{} is missing or corrupt", path.display()))
    }

    /// Removes the journal's files, and its directory unless that contains other files.
    pub fn remove_files(self) -> Result<()> {
        for path in list_journal_files(&self.directory)?.iter().map(|name| self.get_path(name)) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        _ = fs::remove_dir(&self.directory);
        Ok(())
    }
}

/// Returns the names of the entries, timeout markers and temporary files in `directory`.
fn list_journal_files(directory: &Path) -> io::Result<HashSet<String>> {
    let mut names = HashSet::new();
    for entry in fs::read_dir(directory)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let has_key = name.bytes().take_while(u8::is_ascii_hexdigit).count() == KEY_LENGTH;
        if has_key || name.starts_with(".ralab-") {
            names.insert(name);
        }
    }
    Ok(names)
}
