//! The object sink's Parquet, beside the `parquet` crate alone.
//!
//! The sink is timed from a batch of changes to a durable file. The crate is given the same records
//! as finished Arrow arrays, and writes and syncs one file with the same settings. Neither time
//! includes freeing the input, which the sink does on another thread.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Instant;

use braidstream::{Batch, Change, Generation, KeyRange, Mutation, Partition, Sink, Timestamp};
use braidstream_objects::{Format, Location, Objects, Schema};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::{Compression, ZstdLevel};
use parquet::file::properties::WriterProperties;

/// The command line's default size of a file, and a token amount without optimisation.
const BATCH_BYTES: usize = if cfg!(debug_assertions) { 1 << 20 } else { 64 << 20 };
const ROUNDS: usize = if cfg!(debug_assertions) { 1 } else { 15 };

fn main() -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    println!("| Changes | The sink, records/s | The crate alone | Ratio |\n|---|---|---|---|");
    for (cells, size) in [(1, 16), (1, 100), (10, 100), (1, 10 << 10)] {
        let folder = tempfile::tempdir()?;
        let place = Location::open(&folder.path().to_string_lossy())?;
        let mut sink = Objects::new(&place, Format::parquet(Schema::mutations()))?;
        let mut write = || {
            let (batch, began) = (batch(cells, size), Instant::now());
            runtime.block_on(sink.write(batch)).map_err(anyhow::Error::from_boxed)?;
            let time = began.elapsed();
            // Freeing the batch would otherwise slow the crate's turn.
            std::thread::sleep(time);
            anyhow::Ok(time)
        };

        write()?;
        let reader =
            ParquetRecordBatchReaderBuilder::try_new(File::open(written(folder.path())?)?)?;
        let arrays = reader.with_batch_size(8192).build()?.collect::<Result<Vec<_>, _>>()?;
        let alone = || {
            let began = Instant::now();
            let zstd = Compression::ZSTD(ZstdLevel::default());
            let properties = WriterProperties::builder().set_compression(zstd).build();
            let file = tempfile::tempfile_in(folder.path())?;
            let mut writer = ArrowWriter::try_new(&file, arrays[0].schema(), Some(properties))?;
            arrays.iter().try_for_each(|batch| writer.write(batch))?;
            writer.close()?;
            file.sync_all()?;
            anyhow::Ok(began.elapsed())
        };

        // Taking turns spreads the machine's other work over both.
        let rounds =
            (0..ROUNDS).map(|_| anyhow::Ok([write()?, alone()?].map(|it| it.as_secs_f64())));
        let rounds = rounds.collect::<Result<Vec<_>, _>>()?;
        let records = arrays.iter().map(|batch| batch.num_rows()).sum::<usize>() as f64;
        let [ours, theirs] = [0, 1].map(|at| records / median(rounds.iter().map(|it| it[at])));
        let percent = median(rounds.iter().map(|[ours, theirs]| theirs / ours)) * 100.0;
        println!("| {cells} x {size} B | {ours:.0} | {theirs:.0} | {percent:.0}% |");
    }
    Ok(())
}

fn batch(cells: usize, size: usize) -> Batch {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut changes, mut bytes) = (Vec::new(), 0);
    while bytes < BATCH_BYTES {
        let micros = changes.len() as i64 * 10;
        let key = format!("user{:012}", random.u32(..));
        let cell = |column| Mutation::SetCell {
            family: "cf".into(),
            qualifier: format!("column{column}").into(),
            timestamp_micros: micros / 1_000 * 1_000,
            value: Vec::from_iter((0..size).map(|_| random.alphanumeric() as u8)).into(),
        };
        let mut change =
            Change::new(key, Timestamp::from_micros(micros), (0..cells).map(cell).collect());
        change.source_cluster_id = "main-c1".into();
        bytes += change.size();
        changes.push(change);
    }
    let mut batch = Batch::default();
    batch.push(Partition { range: KeyRange::ALL, generation: Generation(1) }, changes);
    batch
}

fn written(folder: &Path) -> anyhow::Result<PathBuf> {
    let file = folder.join("dt=1970-01-01/hr=00").read_dir()?.next();
    Ok(file.ok_or_else(|| anyhow::anyhow!("the sink wrote no file"))??.path())
}

fn median(figures: impl Iterator<Item = f64>) -> f64 {
    let mut figures = Vec::from_iter(figures);
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}
