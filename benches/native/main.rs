//! Measures one thing and prints how often it is done in a second, or serves as bare axum.

mod calls;
mod etcd;
mod nodes;
mod texts;

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};
use argon2::{Argon2, Block, Params};
use futures_util::future::try_join_all;

/// The one that EBL is shipped with, for every contestant in here.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SPELL: Duration = Duration::from_secs(1);

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let rate = match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["calls", "ebl", callers] => calls::ebl(callers.parse()?).await,
        ["calls", "ractor", callers] => calls::ractor(callers.parse()?).await,
        ["calls", "kameo", callers] => calls::kameo(callers.parse()?).await,
        ["texts"] => texts::ebl().await,
        ["regex-set"] => texts::regex_set().await,
        ["across", nats, callers, store] => nodes::ebl(nats, callers.parse()?, store).await,
        ["nats", nats, callers] => nodes::nats(nats, callers.parse()?).await,
        ["etcd", port, method, keys] => etcd::load(port.parse()?, method, keys).await,
        ["argon2"] => argon2().await,
        ["axum", port] => return axum(port.parse()?).await,
        _ => bail!("this is for benches/run to call"),
    };
    println!("{}", rate?);
    Ok(())
}

/// How often so many tasks together get `work` done in a second. It is given the count so far.
async fn rate<F: Future<Output = Result<()>> + Send>(
    tasks: usize,
    work: impl Fn(u32) -> F + Clone + Send + 'static,
) -> Result<f64> {
    rate_over(SPELL, tasks, work).await
}

async fn rate_over<F: Future<Output = Result<()>> + Send>(
    time: Duration,
    tasks: usize,
    work: impl Fn(u32) -> F + Clone + Send + 'static,
) -> Result<f64> {
    let started = Instant::now();
    let repeat = |_| {
        let work = work.clone();
        tokio::spawn(async move {
            let mut count = 0;
            while count % 64 != 0 || started.elapsed() < time {
                work(count).await?;
                count += 1;
            }
            Ok(count)
        })
    };
    let count = try_join_all((0..tasks).map(repeat)).await?.into_iter().sum::<Result<u32>>()?;
    Ok(f64::from(count) / started.elapsed().as_secs_f64())
}

/// With EBL's default cost, and memory that is used again.
async fn argon2() -> Result<f64> {
    let hash_for_a_while = || {
        let mut memory = vec![Block::new(); Params::DEFAULT.block_count()];
        let (started, mut count) = (Instant::now(), 0.0);
        while started.elapsed() < 2 * SPELL {
            Argon2::default()
                .hash_password_into_with_memory(b"password", &[7; 16], &mut [0; 32], &mut memory)
                .map_err(|error| anyhow!("{error}"))?;
            count += 1.0;
        }
        Ok(count / started.elapsed().as_secs_f64())
    };
    let cores = 0..std::thread::available_parallelism()?.get();
    try_join_all(cores.map(|_| tokio::task::spawn_blocking(hash_for_a_while)))
        .await?
        .into_iter()
        .sum()
}

/// Gives every request the same small JSON.
async fn axum(port: u16) -> Result<()> {
    let answer = async |_: axum::body::Bytes| {
        ([("content-type", "application/json")], r#"{"key":"shop.currency","value":"EUR"}"#)
    };
    let router = axum::Router::new().route("/{*path}", axum::routing::any(answer));
    Ok(axum::serve(tokio::net::TcpListener::bind(("127.0.0.1", port)).await?, router).await?)
}
