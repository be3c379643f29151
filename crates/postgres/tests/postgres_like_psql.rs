//! Addresses and certificates that `psql` takes or refuses. Each case asks both, of a real server.
//!
//! The variables are the process's, so for each case this program runs itself as the client.

use std::path::PathBuf;
use std::process::Command;

use braidstream_postgres::Database;

const URL: &str = "BRAIDSTREAM_TEST_CLIENT_URL";
const QUERY: &str = "SELECT concat_ws(' ', current_user, current_database(), \
                     CASE WHEN pg_is_in_recovery() THEN 'standby' ELSE 'primary' END, \
                     CASE WHEN ssl THEN 'tls' ELSE 'plain' END) \
                     FROM pg_stat_ssl WHERE pid = pg_backend_pid()";

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

/// The password and the port in a server's URL.
fn server(name: &str) -> (String, String) {
    let url = variable(name);
    let parts: Vec<_> = url.split([':', '@', '/']).collect();
    (parts[4].to_owned(), parts[6].to_owned())
}

#[tokio::test]
#[ignore = "is the client of the other tests, and alone connects to the usual server"]
async fn client() {
    let url = std::env::var(URL).unwrap_or_else(|_| variable("BRAIDSTREAM_TEST_POSTGRES"));
    let client = url.parse::<Database>().unwrap().connect().await.unwrap();
    println!("\n={}", client.query_one(QUERY, &[]).await.unwrap().get::<_, &str>(0));
}

#[track_caller]
fn check(url: &str, variables: &[(&str, &str)], expected: Option<&str>) {
    let mut ours = Command::new(std::env::current_exe().unwrap());
    ours.args(["--ignored", "--exact", "--nocapture", "client"]);
    let mut psql = Command::new("/usr/bin/psql");
    psql.args([url, "-XAtwc", &QUERY.replacen("SELECT ", "SELECT '=' || ", 1)]);
    for command in [&mut psql, &mut ours] {
        let command = command.env_clear().env(URL, url).env("HOME", "/nonexistent");
        let output = command.envs(variables.iter().copied()).output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        let answer = text.lines().find_map(|line| line.strip_prefix('='));
        assert_eq!(answer, expected, "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
#[ignore = "needs Postgres"]
fn the_environment_and_the_password_file_complete_an_address() {
    let (password, port) = server("BRAIDSTREAM_TEST_POSTGRES");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("other:*:*:*:no\n127.0.0.1:{port}:*:braidstream:{password}\n"))
        .unwrap();
    let variables = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGUSER", "braidstream"),
        ("PGDATABASE", "template1"),
        ("PGPASSFILE", file.path().to_str().unwrap()),
    ];
    check("postgres://", &variables, Some("braidstream template1 primary tls"));
    check("postgres://127.0.0.1/postgres", &variables, Some("braidstream postgres primary tls"));
    check("postgres://?sslmode=allow", &variables, Some("braidstream template1 primary plain"));
    check("postgres://", &variables[..4], None);
}

#[test]
#[ignore = "needs Postgres"]
fn a_socket_has_no_tls_whatever_the_mode() {
    let (password, port) = server("BRAIDSTREAM_TEST_POSTGRES");
    let folder = home();
    let url =
        format!("postgres://braidstream:{password}@:{port}/postgres?host={}", folder.display());
    for mode in ["require", "verify-full"] {
        check(&url, &[("PGSSLMODE", mode)], Some("braidstream postgres primary plain"));
    }
}

#[test]
#[ignore = "needs Postgres and a standby"]
fn the_first_host_of_the_wanted_kind_is_taken_and_a_silent_one_is_passed() {
    let (password, primary) = server("BRAIDSTREAM_TEST_POSTGRES");
    let (_, standby) = server("BRAIDSTREAM_TEST_POSTGRES_STANDBY");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = listener.local_addr().unwrap().port().to_string();
    for (first, second, wanted, expected) in [
        (&standby, &primary, "any", Some("standby")),
        (&standby, &primary, "primary", Some("primary")),
        (&standby, &primary, "read-write", Some("primary")),
        (&primary, &standby, "standby", Some("standby")),
        (&primary, &standby, "read-only", Some("standby")),
        (&primary, &standby, "prefer-standby", Some("standby")),
        (&primary, &primary, "prefer-standby", Some("primary")),
        (&standby, &standby, "primary", None),
        (&silent, &primary, "any&connect_timeout=3", Some("primary")),
    ] {
        let hosts = format!("127.0.0.1:{first},127.0.0.1:{second}");
        let url = format!(
            "postgres://braidstream:{password}@{hosts}/postgres?target_session_attrs={wanted}"
        );
        check(
            &url,
            &[],
            expected.map(|kind| format!("braidstream postgres {kind} tls")).as_deref(),
        );
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_silent_host_is_not_tried_again_while_the_primary_answers() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = format!("@{},", silent.local_addr().unwrap());
    let url = variable("BRAIDSTREAM_TEST_POSTGRES").replace('@', &hosts) + "?connect_timeout=3";
    let database: Database = url.parse().unwrap();
    for _ in 0..3 {
        database.clone().connect_to_primary().await.unwrap();
    }
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
}

fn home() -> PathBuf {
    PathBuf::from(variable("BRAIDSTREAM_TEST_POSTGRES_CA")).parent().unwrap().to_owned()
}

/// These servers' certificates name `localhost`, in their subjects alone.
#[test]
#[ignore = "needs Postgres with the manual's certificates"]
fn certificates_made_as_the_manual_says_are_checked_as_psql_checks_them() {
    for (name, root) in [("VERSION_1", "ca.crt"), ("SELF_SIGNED", "SELF_SIGNED.crt")] {
        let (password, port) = server(&format!("BRAIDSTREAM_TEST_POSTGRES_{name}"));
        for (host, mode, root, connects) in [
            ("misnamed", "prefer", "", true),
            ("misnamed", "require", "", true),
            ("misnamed", "verify-ca", root, true),
            ("localhost", "verify-full", root, true),
            ("misnamed", "verify-full", root, false),
            ("localhost", "verify-ca", "other-ca.crt", false),
            ("localhost", "verify-ca", "impostor.crt", false),
        ] {
            let mut url = format!(
                "postgres://braidstream:{password}@{host}:{port}/postgres?hostaddr=127.0.0.1&sslmode={mode}"
            );
            if !root.is_empty() {
                url += &format!("&sslrootcert={}", home().join(root).display());
            }
            check(&url, &[], connects.then_some("braidstream postgres standby tls"));
        }
    }
}
