//! A backfill with an app profile of its own. All profiles route to one cluster, but for `west`.

use tonic::Status;

use crate::front::Front;
use crate::scene::{Scene, Worker, keys};
use crate::tokens::Tokens;

/// Its table has no rows to scan, and one change.
fn front(scene: &Scene, may_read_profiles: bool) -> Front {
    scene.set("a", "1");
    Front::with(scene, Tokens::start(), move |method, _| match method {
        "ReadRows" | "SampleRowKeys" => Some(Status::ok("")),
        "GetAppProfile" if !may_read_profiles => Some(Status::permission_denied("no")),
        _ => None,
    })
}

fn backfill(scene: &Scene, front: &Front, profile: &str) -> Worker {
    Worker::start(&mut front.tail(scene, &format!("--backfill --backfill-app-profile {profile}")))
}

#[test]
#[ignore = "needs a certificate"]
fn a_scan_of_another_cluster_is_refused() {
    let scene = Scene::new();
    let worker = backfill(&scene, &front(&scene, true), "west").ends_with(1);
    let log = worker.log();
    assert!(log.contains(r#"cluster "west""#) && log.contains(r#"cluster "east""#), "{log}");
    assert_eq!(worker.output(), "");
}

#[test]
#[ignore = "needs a certificate"]
fn a_scan_that_may_lag_goes_on_with_a_warning() {
    for (profile, may_read_profiles, doubt) in [
        ("batch", true, None),
        ("anywhere", true, Some("several clusters")),
        ("boost", true, Some("Data Boost")),
        ("west", false, Some("bigtable.appProfiles.get")),
    ] {
        let scene = Scene::new();
        let front = front(&scene, may_read_profiles);
        let worker = backfill(&scene, &front, profile).ends_with(0);
        let log = worker.log();
        assert_eq!(log.matches("app profile").count(), usize::from(doubt.is_some()), "{log}");
        assert!(log.contains(doubt.unwrap_or_default()), "{log}");
        assert_eq!(keys(&worker.lines()), ["a"]);
        assert!(front.header("ReadRows", "x-goog-request-params").unwrap().ends_with(profile));
    }
}
