//! Waiting for the driver's tasks.

/// The next task to finish without being cancelled. A task's panic becomes the driver's.
pub(super) async fn joined<T: 'static>(tasks: &mut tokio::task::JoinSet<T>) -> T {
    while let Some(outcome) = tasks.join_next().await {
        match outcome.map_err(tokio::task::JoinError::try_into_panic) {
            Ok(value) => return value,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_cancelled)) => {}
        }
    }
    std::future::pending().await
}
