//! Each race as a story: this request, that reply.

use super::Reply::{Conflict, Done, Failed, Listed, Unknown, Written};
use super::Request::*;
use super::{Collect, Commit, Handle, Machine, Outcome, Read, Reply, Request, Seen, Trim, Version};

type File = &'static str;

fn check(mut machine: impl Machine<File>, story: &[(Request<File>, Reply<File>)], end: Outcome) {
    for (line, (request, reply)) in story.iter().enumerate() {
        assert_eq!(&machine.request(), request, "line {line}");
        machine.advance(reply.clone());
    }
    assert_eq!(machine.request(), Finish(end));
}

fn at(stamp: u64) -> Version {
    Version { stamp, ..Version::default() }
}

fn naming(file: File) -> Handle<File> {
    Handle { current: Some(file), others: Vec::new() }
}

fn handle(stamp: u64, file: File) -> Reply<File> {
    Reply::Handle(Seen { version: at(stamp), handle: Some(naming(file)) })
}

fn no_handle(version: Version) -> Reply<File> {
    Reply::Handle(Seen { version, handle: None })
}

#[test]
fn the_loser_of_two_first_writers_merges_again() {
    let story = [
        (ReadHandle, no_handle(at(0))),
        (WriteFile, Written(naming("mine"))),
        (Swap(at(0)), Conflict),
        (ReadHandle, handle(1, "rival")),
        (Discard(vec!["mine"]), Done),
        (BackOff, Done),
        (ReadHandle, handle(1, "rival")),
        (ReadFile("rival"), Done),
        (WriteFile, Written(naming("merged"))),
        (Swap(at(1)), Done),
        (Discard(vec!["rival"]), Done),
    ];
    check(Commit::new(), &story, Outcome::Done);
}

#[test]
fn a_swap_that_lands_late_keeps_its_file() {
    let story = [
        (ReadHandle, handle(1, "old")),
        (ReadFile("old"), Done),
        (WriteFile, Written(naming("mine"))),
        (Swap(at(1)), Unknown),
        (ReadHandle, handle(1, "old")),
        (Swap(at(1)), Conflict),
        (ReadHandle, handle(2, "mine")),
        (Discard(vec!["old"]), Done),
    ];
    check(Commit::new(), &story, Outcome::Done);
}

#[test]
fn a_first_commit_does_not_bring_a_dropped_table_back() {
    let before = Version { parent: Some(7), ..at(0) };
    let by_us = Version { drops: 1, stamp: 1, ..before };
    let by_another_program = Version { parent: None, ..before };
    for after in [by_us, by_another_program] {
        let story = [
            (ReadHandle, no_handle(before)),
            (WriteFile, Written(naming("mine"))),
            (Swap(before), Conflict),
            (ReadHandle, no_handle(after)),
            (Discard(vec!["mine"]), Done),
            (BackOff, Done),
            (ReadHandle, no_handle(after)),
        ];
        check(Commit::new(), &story, Outcome::Dropped);
    }
}

#[test]
fn a_failed_write_is_tried_again_only_after_a_bump() {
    let story = [
        (ReadHandle, no_handle(at(0))),
        (WriteFile, Failed),
        (ReadHandle, no_handle(at(1))),
        (BackOff, Done),
        (ReadHandle, no_handle(at(1))),
        (WriteFile, Failed),
        (ReadHandle, no_handle(at(1))),
    ];
    check(Commit::new(), &story, Outcome::Failed);
}

#[test]
fn a_reader_follows_the_handle_until_it_stands_still() {
    let story = [
        (ReadHandle, handle(5, "five")),
        (ReadFile("five"), Failed),
        (ReadHandle, handle(6, "six")),
        (ReadFile("six"), Failed),
        (ReadHandle, handle(7, "six")),
    ];
    check(Read::new(), &story, Outcome::Failed);
}

#[test]
fn the_collector_bumps_before_it_deletes() {
    let story = [
        (ListFiles, Listed(vec!["live", "orphan"])),
        (ReadHandle, handle(1, "live")),
        (Bump(at(1)), Done),
        (Delete(vec!["orphan"]), Done),
    ];
    check(Collect::garbage(), &story, Outcome::Done);
    check(Collect::dry_run(), &story[..2], Outcome::Done);
}

#[test]
fn the_collector_spares_a_file_whose_swap_beat_the_bump() {
    let story = [
        (ListFiles, Listed(vec!["old", "new", "orphan"])),
        (ReadHandle, handle(1, "old")),
        (Bump(at(1)), Conflict),
        (ReadHandle, handle(2, "new")),
        (Delete(vec!["orphan"]), Done),
    ];
    check(Collect::garbage(), &story, Outcome::Done);
}

#[test]
fn an_unanswered_drop_spares_the_table_that_came_after_it() {
    let reborn = Seen { version: Version { drops: 1, ..at(3) }, handle: Some(naming("reborn")) };
    let story = [
        (ListFiles, Listed(vec!["orphan"])),
        (ReadHandle, handle(1, "live")),
        (Remove(at(1)), Unknown),
        (ReadHandle, Reply::Handle(reborn)),
        (Delete(vec!["orphan", "live"]), Done),
    ];
    check(Collect::everything(), &story, Outcome::Done);
}

#[test]
fn a_commit_to_an_existing_table_starts_none() {
    let kept_by_fluss = Version { parent: Some(7), ..at(0) };
    for version in [at(0), Version { drops: 1, ..at(2) }, Version { drops: 1, ..kept_by_fluss }] {
        check(Commit::to_existing(), &[(ReadHandle, no_handle(version))], Outcome::Absent);
    }
    let story = [
        (ReadHandle, no_handle(kept_by_fluss)),
        (WriteFile, Written(naming("mine"))),
        (Swap(kept_by_fluss), Done),
    ];
    check(Commit::to_existing(), &story, Outcome::Done);
}

#[test]
fn a_trim_discards_only_after_its_own_swap() {
    let list = |stamp, current, others: &[File]| {
        let handle = Some(Handle { current: Some(current), others: others.into() });
        Reply::Handle(Seen { version: at(stamp), handle })
    };
    let story = [
        (ReadHandle, list(1, "two", &["one"])),
        (Shorten, Written(naming("two"))),
        (Swap(at(1)), Conflict),
        (BackOff, Done),
        (ReadHandle, list(2, "three", &["one", "two"])),
        (Shorten, Written(naming("three"))),
        (Swap(at(2)), Done),
        (Discard(vec!["one", "two"]), Done),
    ];
    check(Trim::new(), &story, Outcome::Done);
}
