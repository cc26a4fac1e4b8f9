//! Joins the output directories of a run's shards.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::directory::{OutputDirectory, WrittenResults};
use crate::results::{Columns, InputRecord, RowReader, RunRecord, Shard};

struct ShardOutput {
    shard: Shard,
    directory: OutputDirectory,
    record: RunRecord,
}

/// Writes into `output_directory` the files that an unsharded run would have written.
///
/// # Errors
/// Besides I/O errors: unless `shard_directories` has each shard of one run exactly once.
pub fn merge_shards(
    shard_directories: &[impl AsRef<Path>],
    output_directory: impl AsRef<Path>,
) -> Result<WrittenResults> {
    let shards = read_shards(shard_directories)?;
    let record = merge_records(&shards)?;
    let directory = OutputDirectory::new(output_directory.as_ref());
    let output_path = directory.path().canonicalize().ok();
    ensure!(
        shards.iter().all(|shard| shard.directory.path().canonicalize().ok() != output_path),
        "the output directory {} must not be one of the shards",
        directory.path().display()
    );
    let _lock = directory.lock()?;
    directory.write_results(record.clone(), None, |out| merge_rows(&shards, &record.inputs, out))
}

/// Returns all shards of one run, ordered by number.
fn read_shards(paths: &[impl AsRef<Path>]) -> Result<Vec<ShardOutput>> {
    let mut shards = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let directory = OutputDirectory::new(path);
        let record = directory.read_record()?;
        let shard = record.shard.filter(|shard| shard.is_valid());
        let shard = shard.with_context(|| format!("{} was not run with --shard", path.display()))?;
        shards.push(ShardOutput { shard, directory, record });
    }
    shards.sort_by_key(|output| output.shard.number);
    let first = shards.first().context("no shard is given")?;
    for ShardOutput { shard, directory, record } in &shards {
        ensure!(
            (shard.count, &record.version, &record.experiment, &record.allocators)
                == (
                    first.shard.count,
                    &first.record.version,
                    &first.record.experiment,
                    &first.record.allocators
                ),
            "{} and {} are from different runs",
            first.directory.path().display(),
            directory.path().display()
        );
    }
    if let Some(pair) = shards.windows(2).find(|pair| pair[0].shard == pair[1].shard) {
        bail!("shard {} is given twice", pair[0].shard);
    }
    let is_missing =
        |&number: &usize| shards.get(number - 1).is_none_or(|output| output.shard.number != number);
    if let Some(number) = (1..=first.shard.count).find(is_missing) {
        bail!("shard {number}/{} is missing", first.shard.count);
    }
    Ok(shards)
}

fn merge_records(shards: &[ShardOutput]) -> Result<RunRecord> {
    let mut merged =
        RunRecord { shard: None, inputs: Vec::new(), machines: Vec::new(), ..shards[0].record.clone() };
    for ShardOutput { record, .. } in shards {
        merged.inputs.extend_from_slice(&record.inputs);
        merged.tools.extend(record.tools.clone());
        for machine in &record.machines {
            if !merged.machines.contains(machine) {
                merged.machines.push(machine.clone());
            }
        }
    }
    merged.inputs.sort_by_key(|input| input.index);
    let is_contiguous = merged.inputs.iter().enumerate().all(|(index, input)| input.index == index);
    ensure!(is_contiguous, "the shards were run on different lists of inputs");
    Ok(merged)
}

/// Interleaves the shards' rows in job order. The output has the custom columns of all shards.
fn merge_rows(shards: &[ShardOutput], inputs: &[InputRecord], out: &mut dyn Write) -> Result<()> {
    let readers = shards.iter().map(|shard| RowReader::open(&shard.directory.get_csv_path()));
    let mut readers = readers.collect::<Result<Vec<_>>>()?;
    let columns = Columns::from_headers(readers.iter().map(RowReader::header));
    let columns = columns.context("the shards have different columns")?;
    let column_maps = Vec::from_iter(readers.iter().map(|reader| columns.map_from(reader.header())));

    let mut writer = csv::Writer::from_writer(out);
    writer.write_record(columns.list_names())?;
    for input in inputs {
        let shard_index = input.index % shards.len();
        for _ in 0..input.rows {
            let cells = readers[shard_index].next_record()?.with_context(|| {
                format!(
                    "{} lacks rows of {}",
                    shards[shard_index].directory.get_csv_path().display(),
                    input.input
                )
            })?;
            writer.write_record(column_maps[shard_index].reorder_cells(cells))?;
        }
    }
    Ok(writer.flush()?)
}
