//! A page of Markdown, as prose and blocks of code.

use std::path::{Path, PathBuf};

pub(crate) struct Page {
    /// Its path within the repository.
    pub(crate) name: String,
    /// Everything outside the blocks.
    pub(crate) prose: String,
    pub(crate) blocks: Vec<Block>,
}

pub(crate) struct Block {
    /// What follows the opening fence, such as `sh`.
    pub(crate) mark: String,
    pub(crate) text: String,
}

/// A command of a `console` block, and the output that is shown below it.
pub(crate) struct Step {
    pub(crate) command: String,
    pub(crate) shown: String,
}

pub(crate) fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

impl Page {
    pub(crate) fn all() -> Vec<Self> {
        let files = root().join("docs").read_dir().unwrap();
        let files = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let mut names = Vec::from_iter(files.filter(|name| name.ends_with(".md")));
        names.extend(["README.md", "ARCHITECTURE.md"].map(String::from));
        names.sort();
        names.iter().map(|name| Self::read(name)).collect()
    }

    pub(crate) fn read(name: &str) -> Self {
        let mut page = Self { name: name.to_owned(), prose: String::new(), blocks: Vec::new() };
        let text = std::fs::read_to_string(root().join(name)).unwrap();
        let mut lines = text.split_inclusive('\n');
        while let Some(line) = lines.next() {
            match line.trim().strip_prefix("```") {
                Some(mark) => {
                    let text = lines.by_ref().take_while(|line| line.trim() != "```").collect();
                    page.blocks.push(Block { mark: mark.to_owned(), text });
                }
                None => page.prose.push_str(line),
            }
        }
        page
    }
}

impl Block {
    pub(crate) fn is_run(&self) -> bool {
        self.mark.starts_with("console")
    }

    /// A command begins with `$ `, and goes on after a backslash and through a `<<'END'`.
    pub(crate) fn steps(&self) -> Vec<Step> {
        let (mut steps, mut lines) = (Vec::new(), self.text.split_inclusive('\n'));
        while let Some(line) = lines.next() {
            if let Some(command) = line.strip_prefix("$ ") {
                let mut command = command.to_owned();
                let has_document = command.contains("<<'END'");
                while command.ends_with("\\\n") || has_document && !command.ends_with("\nEND\n") {
                    command.push_str(lines.next().expect("the block ends within a command"));
                }
                steps.push(Step { command, shown: String::new() });
            } else {
                steps.last_mut().expect("a console block begins with `$ `").shown.push_str(line);
            }
        }
        steps
    }
}
