//! The flag or the command that mends an error. Libraries give only the cause.

/// Words of a library's message, and what to add to it. The first that fits is taken.
const REMEDIES: &[(&str, &str)] = &[
    // The stream
    (
        "the server refused the position",
        "a stored consumer ignores --start-time, so move it with `braidstream rewind --to-time TIME`; \
         changes past retention are gone",
    ),
    ("cannot read the change stream of", "`braidstream doctor`, with the same flags, says more"),
    // The consumer
    (
        "and was only to be resumed",
        "check --store and --name, or start it with --on-start resume-or-new",
    ),
    (
        "and was only to be started anew",
        "choose another --name, or resume it with --on-start resume-or-new",
    ),
    ("was started on table", "choose another --name"),
    (
        "would take a share of its keys",
        "choose another --name, or stop its workers and pass --reconfigure",
    ),
    ("before its start at", "check --start-time and --end-time"),
    ("is being reset or rewound", "if a reset was interrupted, run `braidstream reset` again"),
    ("its own row is missing", "restore the store, or run `braidstream reset` to start again"),
    (
        "the store holds no position for",
        "restore the store, or pass --on-lost-position rewind, which can repeat or skip changes",
    ),
    (
        "first run the consumer once as before",
        "or, if that destination is gone, run `braidstream reset --workers-only`",
    ),
    ("holds no consumer", "check --store and --name, or see `braidstream list`"),
    ("does not exist in this store", "check --store and --name"),
    ("a consumer's name must be", "choose another --name"),
    ("cannot be given positions", "choose another --name, or remove it with `braidstream reset`"),
    (
        "resume the pipeline and stop it again",
        "or pass --on-lost-position rewind, which can repeat or skip changes",
    ),
    // The store
    (
        "there is no savepoint",
        "see `braidstream savepoint list`; one that is in another shared store needs --from URL",
    ),
    ("no store is there", "check --store, or run `braidstream store init`"),
    ("the file is another program's", "check --store"),
    ("is empty in every new process", "check --store"),
    ("an admin create the store", "`braidstream store init` creates it"),
    (
        "restore it from a backup or a savepoint",
        "`braidstream savepoint restore`, `rewind` and `reset` replace damaged rows",
    ),
    (
        "belongs to a Beam pipeline",
        "choose another --name, and take over its positions with `braidstream import-beam`",
    ),
    ("not a Beam pipeline", "copy it with `braidstream savepoint`"),
    ("in the time allowed", "see `braidstream status`, or raise --timeout"),
    // The destination
    (
        "use binary keys",
        "give --row-key-type binary and --reconfigure, and for a replica a new table",
    ),
    ("a new table with binary keys", "give --row-key-type binary and --reconfigure"),
    ("store bad values as null", "give --on-bad-value null"),
    ("put that field in base64", "give --pubsub-base64 FIELDS, or --dead-letter PATH"),
    (
        "a table that has BYTES there",
        "see --bigquery-text, or give --dead-letter PATH; --bigquery-value-bytes and \
         --bigquery-row-key-bytes shape only a new table, so with them name another table and pass \
         --reconfigure",
    ),
    ("read such text in another way", "see --bigquery-text, or give --dead-letter PATH"),
    (
        "a table with numeric timestamps",
        "--bigquery-numeric-timestamps makes a new table so, or give --dead-letter PATH",
    ),
    ("or keep dead letters", "give --dead-letter PATH"),
    (
        "it objects to a line",
        "--dead-letter PATH with --dead-letter-on STATUS sets such lines aside",
    ),
    ("so it is probably broken", "if the lines are at fault, raise --dead-letter-limit"),
    ("choose the format and the encoding of its schema", "see --pubsub-template"),
    // Trees
    ("say that there is no depth column", "give --depth-column none"),
    ("the table has no label column", "name one with --label-column"),
    ("the table makes no ids", "give one with --set"),
    ("name the table", "choose with --table"),
    ("name those columns", "give --left-column and --right-column"),
    ("a repair needs the parent column", "name it with --parent-column"),
    ("needs a schema registry", "give --schema-registry URL"),
    ("the topic of transactions cannot apply", "or leave out --transaction-topic"),
    ("allow more to be pending", "raise --max-pending"),
    ("rebuild the tree", "start over with --rebuild"),
    ("is malformed: ", "--dead-letter PATH sets it aside"),
];

/// Each has a flag that names its column.
const ROLES: [&str; 7] = ["id", "left", "right", "parent", "depth", "scope", "label"];

pub(crate) fn of(message: &str) -> Option<String> {
    let role = ROLES.iter().find(|role| message.contains(&format!("name the {role} column")));
    let listed = || REMEDIES.iter().find(|(words, _)| message.contains(words));
    role.map(|role| format!("give --{role}-column")).or_else(|| Some(listed()?.1.to_owned()))
}

/// An error with its causes, and its remedy if there is one.
pub(crate) fn explain(error: &impl std::fmt::Display) -> String {
    let message = format!("{error:#}");
    of(&message).into_iter().fold(message, |message, remedy| format!("{message}; {remedy}"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    /// The code of a folder without comments or tests, with each string on one line.
    fn code(folder: &Path) -> String {
        let read = |entry: std::io::Result<std::fs::DirEntry>| match entry.unwrap().path() {
            path if path.is_dir() => code(&path),
            path if path.extension().is_some_and(|it| it == "rs") => {
                let text = std::fs::read_to_string(path).unwrap();
                let lines = text.lines().map(str::trim).take_while(|it| *it != "mod tests {");
                let lines = lines.filter(|line| !line.starts_with("//"));
                lines
                    .map(|it| it.strip_suffix('\\').map_or(format!("{it}\n"), str::to_owned))
                    .collect()
            }
            _ => String::new(),
        };
        folder.read_dir().unwrap().map(read).collect()
    }

    fn libraries() -> String {
        let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().read_dir().unwrap();
        let is_library =
            |path: &std::path::PathBuf| !path.ends_with("cli") && !path.ends_with("sim");
        crates
            .map(|it| it.unwrap().path())
            .filter(is_library)
            .map(|it| code(&it.join("src")))
            .collect()
    }

    #[test]
    fn every_remedy_is_for_words_that_a_library_says() {
        let code = libraries();
        let unsaid: Vec<_> =
            super::REMEDIES.iter().filter(|(words, _)| !code.contains(words)).collect();
        assert!(unsaid.is_empty(), "{unsaid:?}");
    }

    #[test]
    fn no_library_names_a_flag_or_a_command_of_ours() {
        let code = libraries();
        let has_flag = |line: &str| {
            line.split(" --")
                .skip(1)
                .any(|it| it.starts_with(|c: char| c.is_alphabetic() || c == '{'))
        };
        let names_ours = |line: &&str| {
            line.contains("`braidstream ")
                || has_flag(line) && !line.contains("gcloud") && !line.contains("quoted(")
        };
        assert_eq!(Vec::from_iter(code.lines().filter(names_ours)), [""; 0]);
    }
}
