//! Apache ORC's own example files, against the JSON that its C++ reader is expected to print.
//!
//! `BRAIDSTREAM_TEST_ORC_EXAMPLES` names the folder `examples` of a clone of Apache ORC.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use braidstream_acid::{Error, Snapshot, Type, ValidWriteIds, Value};
use serde_json::value::RawValue;

/// What is not a Hive table that we read, with part of the reason that is given.
const REFUSED: [(&str, &str); 7] = [
    ("TestOrcFile.testTimestamp", "not rows"),
    ("TestOrcFile.testWithoutCompressionBlockSize", "not rows"),
    ("TestOrcFile.testUnionAndTimestamp", "uniontype"),
    ("decimal64_v2", "experimental version"),
    ("version1999", "experimental version"),
    ("/corrupt/", "as ORC"),
    ("/encrypted/", "encrypted"),
];

fn read(file: &Path) -> Result<(Type, Vec<Value>), Error> {
    let table = tempfile::tempdir().unwrap();
    std::fs::copy(file, table.path().join("000000_0")).unwrap();
    let snapshot = Snapshot::of_directory(table.path().to_str().unwrap(), ValidWriteIds::all())?;
    let rows = snapshot.rows().map(|row| Ok(Value::Struct(row?.values)));
    Ok((Type::Struct(snapshot.table().columns().to_vec()), rows.collect::<Result<_, Error>>()?))
}

fn agrees(kind: &Type, value: &Value, json: &RawValue) -> bool {
    let json = json.get();
    let list = || serde_json::from_str::<Vec<&RawValue>>(json).unwrap();
    let members = |json| serde_json::from_str::<BTreeMap<String, &RawValue>>(json).unwrap();
    match (kind, value) {
        (_, Value::Null) => json == "null",
        _ if json == "null" => false,
        // They print 7 or 14 digits of a float or double, and 6 places of a decimal of Hive 0.11.
        (_, Value::Float(x)) => {
            let error = if *kind == Type::Float { 1e-6 } else { 1e-13 };
            (json.parse::<f64>().unwrap() - x).abs() <= x.abs() * error
        }
        (Type::Decimal(38, 18), Value::Decimal(ours)) => {
            matches!(kind.parse_json(json), Ok(Value::Decimal(theirs)) if (ours - theirs).abs() < 10_i128.pow(12))
        }
        (_, Value::Binary(bytes)) => *bytes == serde_json::from_str::<Vec<u8>>(json).unwrap(),
        (Type::Array(item), Value::Array(items)) => {
            items.len() == list().len()
                && items.iter().zip(list()).all(|(v, json)| agrees(item, v, json))
        }
        (Type::Map(key, item), Value::Map(entries)) => {
            entries.len() == list().len()
                && entries.iter().zip(list()).all(|((k, v), json)| {
                    let entry = members(json.get());
                    agrees(key, k, entry["key"]) && agrees(item, v, entry["value"])
                })
        }
        (Type::Struct(fields), Value::Struct(values)) => {
            let members = members(json);
            members.len() == fields.len()
                && fields.iter().zip(values).all(|(f, v)| agrees(&f.kind, v, members[&f.name]))
        }
        _ => kind.parse_json(json).is_ok_and(|theirs| theirs == *value),
    }
}

#[test]
#[ignore = "needs a clone of Apache ORC"]
fn each_example_gives_its_expected_rows_or_a_reason() {
    let examples = PathBuf::from(std::env::var("BRAIDSTREAM_TEST_ORC_EXAMPLES").unwrap());
    let folders =
        ["", "corrupt", "encrypted"].map(|folder| examples.join(folder).read_dir().unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let (mut compared, mut rows_compared, mut refused, mut others) = (0, 0, 0, 0);
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "orc")) {
        let name = file.display().to_string();
        if let Some((_, reason)) = REFUSED.iter().find(|(part, _)| name.contains(part)) {
            assert!(read(&file).unwrap_err().to_string().contains(reason), "{name}");
            refused += 1;
            continue;
        }
        let (kind, rows) = read(&file).expect(&name);
        let expected =
            examples.join("expected").join(file.with_extension("jsn.gz").file_name().unwrap());
        if !expected.exists() {
            others += 1;
            continue;
        }
        let lines = Command::new("gzip").arg("-dc").arg(expected).output().unwrap().stdout;
        let lines = String::from_utf8(lines).unwrap();
        assert_eq!(rows.len(), lines.lines().count(), "{name}");
        for (row, line) in rows.iter().zip(lines.lines()) {
            assert!(
                agrees(&kind, row, serde_json::from_str(line).unwrap()),
                "{name}: {row:?}, not {line}"
            );
        }
        (compared, rows_compared) = (compared + 1, rows_compared + rows.len());
    }
    println!(
        "{compared} files with {rows_compared} rows agree, {others} more are read, {refused} refused"
    );
    assert!(compared >= 25 && refused >= 10);
}
