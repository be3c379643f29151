//! `braidstream savepoint`: save a consumer's positions, and start new consumers from them.

mod place;

use std::io::{self, Write};
use std::process::ExitCode;

use braidstream::Store;
use braidstream::savepoint::{Error, Savepoint};
use clap::{Args, Subcommand};
use serde_json::json;

use self::place::Place;
use crate::{consumer, handles, remedy};

#[derive(Debug, Args)]
#[command(after_help = "Savepoints go into a shared --store, unless --handles or --files is given.

Examples:
  braidstream savepoint create monday --name orders
  braidstream savepoint list
  braidstream savepoint restore monday --name orders --store postgres://app@db.internal/shop")]
pub(crate) struct Flags {
    #[command(flatten)]
    stores: handles::Flags,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, Subcommand)]
#[command(next_help_heading = None)]
enum Action {
    /// Save a consumer's positions, and print the savepoint's name. Its workers may be running.
    #[command(after_help = "Example:\n  braidstream savepoint create before-upgrade --name orders")]
    Create {
        /// A name for the savepoint. The default is the consumer's name and the time.
        savepoint: Option<String>,
        #[command(flatten)]
        consumer: consumer::Flags,
    },
    /// Print the savepoints, oldest first.
    #[command(after_help = "Example:\n  braidstream savepoint list --json")]
    List {
        /// Print one JSON object for each.
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        store: SharedStore,
    },
    /// Start a new consumer from a savepoint. The next `tail` of its name reads from there.
    #[command(
        after_help = "Example:\n  braidstream savepoint restore before-upgrade --name replay"
    )]
    Restore {
        /// The savepoint's name.
        savepoint: String,
        /// The shared store that holds the savepoint, if that is not --store.
        #[arg(long, value_name = "URL")]
        from: Option<String>,
        #[command(flatten)]
        consumer: consumer::Flags,
    },
    /// Delete a savepoint. Consumers that were restored from it go on.
    #[command(after_help = "Example:\n  braidstream savepoint delete before-upgrade")]
    Delete {
        /// The savepoint's name.
        savepoint: String,
        #[command(flatten)]
        store: SharedStore,
    },
}

#[derive(Debug, Args)]
struct SharedStore {
    /// A consumer's store. If it is shared, it holds savepoints too.
    #[arg(long, default_value = consumer::DEFAULT_STORE, value_name = "URL")]
    store: String,
}

impl Flags {
    pub(crate) async fn run(self) -> anyhow::Result<ExitCode> {
        let Self { stores, action } = self;
        match action {
            Action::Create { savepoint, consumer: consumer::Flags { store: url, name } } => {
                let store = Store::open_existing(&url).await?;
                let taken = Savepoint::take(&store, &name, stores.timeout).await?;
                let savepoint = savepoint.unwrap_or_else(|| default_name(&name));
                let place = Place::for_new(&stores, &url, &store).await?;
                place.save(&taken, &savepoint).await?;
                tracing::info!("saved {}", summary(&taken));
                writeln!(io::stdout(), "{savepoint}")?;
            }
            Action::List { json, store } => {
                return list(&Place::all(&stores, &store.store).await?, json).await;
            }
            Action::Restore { savepoint, from, consumer: consumer::Flags { store, name } } => {
                let places = Place::all(&stores, from.as_ref().unwrap_or(&store)).await?;
                let savepoint = place::first(&places, async |it| it.load(&savepoint).await).await?;
                savepoint.restore(&crate::store::open_lasting(&store).await?, &name).await?;
                writeln!(io::stdout(), "started consumer {name:?} from {}", summary(&savepoint))?;
            }
            Action::Delete { savepoint, store } => {
                let places = Place::all(&stores, &store.store).await?;
                place::first(&places, async |it| it.delete(&savepoint).await).await?;
                writeln!(io::stdout(), "deleted savepoint {savepoint:?}")?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A long consumer name is cut, so that the result always fits.
fn default_name(consumer: &str) -> String {
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S-%3f");
    format!("{}-{time}", &consumer[..consumer.floor_char_boundary(64)])
}

fn summary(savepoint: &Savepoint) -> String {
    let (count, watermark) = (savepoint.positions.ranges().len(), savepoint.positions.watermark());
    format!("{count} positions of {:?}, at watermark {watermark}", savepoint.consumer)
}

/// One savepoint that cannot be read does not hide the others.
async fn list(places: &[Place], as_json: bool) -> anyhow::Result<ExitCode> {
    let (mut lines, mut status) = (Vec::new(), ExitCode::SUCCESS);
    for place in places {
        for name in place.list().await? {
            match place.load(&name).await {
                Ok(savepoint) => {
                    lines.push((savepoint.created, describe(&name, &savepoint, as_json)))
                }
                Err(Error::NotFound { .. }) => {}
                Err(error) => {
                    tracing::error!("{}", remedy::explain(&anyhow::Error::new(error)));
                    status = ExitCode::FAILURE;
                }
            }
        }
    }
    lines.sort();
    for (_, line) in lines {
        writeln!(io::stdout(), "{line}")?;
    }
    Ok(status)
}

fn describe(name: &str, savepoint: &Savepoint, as_json: bool) -> String {
    if !as_json {
        return format!("{name}  {}  {}", savepoint.created, summary(savepoint));
    }
    let object = json!({
        "savepoint": name,
        "created": savepoint.created.to_string(),
        "consumer": savepoint.consumer,
        "source": savepoint.positions.source(),
        "positions": savepoint.positions.ranges().len(),
        "watermark": savepoint.positions.watermark().to_string(),
    });
    object.to_string()
}
