//! What others find in the files.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::scene::{Scene, json_lines, variable};

/// Runs `read.py` in the scene's folder.
#[track_caller]
pub(crate) fn read(scene: &Scene, arguments: &[&str]) -> Vec<Value> {
    let mut command = Command::new(variable("READERS"));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/objects/read.py")).args(arguments);
    let output = command.current_dir(scene.path("")).env("TZ", "UTC").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    json_lines(str::from_utf8(&output.stdout).unwrap())
}

/// Every file below `folder`, in order.
pub(crate) fn names(folder: &Path) -> Vec<String> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => found.extend(names(&entry.path()).iter().map(|it| format!("{name}/{it}"))),
            false => found.push(name),
        }
    }
    found.sort();
    found
}

/// The lines of each file of changes in the scene's `out`.
pub(crate) fn files(scene: &Scene) -> Vec<Vec<Value>> {
    let names = names(&scene.path("out")).into_iter().filter(|it| it.contains("/changelog-"));
    names.map(|name| scene.read(&format!("out/{name}"))).collect()
}

/// These members of each record, as an array.
pub(crate) fn pick(records: &[Value], members: &str) -> Value {
    let pick = |it: &Value| Value::from_iter(members.split(' ').map(|name| it[name].clone()));
    records.iter().map(pick).collect()
}
