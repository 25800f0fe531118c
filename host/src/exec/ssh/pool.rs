//! Shares logins among commands, within a stock server's limits.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use russh::client::Msg;
use russh::{ChannelReadHalf, ChannelWriteHalf};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Connection;
use super::login::{self, DialError, Obstacle, Route};
use crate::error::{Error, Result, error};
use crate::report::{Log, lock};

/// Below sshd's `MaxSessions` of 10: it frees a closed session a moment after we do.
const SESSIONS_PER_LOGIN: usize = 8;
/// Below sshd's `MaxStartups` of 10, with room for other clients.
const LOGINS_AT_ONCE: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub struct Link {
    route: Route,
    sessions: Arc<Semaphore>,
    pub helper: OnceCell<super::helper::Helper>,
}

#[derive(Default)]
struct Shared {
    links: Mutex<Vec<Arc<Link>>>,
    /// Held while logging in. Those who waited share a failure, in place of each repeating it.
    last_failure: tokio::sync::Mutex<Option<(Instant, DialError)>>,
}

#[derive(Default)]
pub struct Pool {
    shared: Mutex<HashMap<Connection, Arc<Shared>>>,
    startups: Mutex<HashMap<(String, u16), Arc<Semaphore>>>,
    warned: Mutex<HashSet<String>>,
}

/// An open channel. The host has just answered on it, so its connection is alive.
pub struct Session {
    pub reader: ChannelReadHalf,
    pub writer: Arc<ChannelWriteHalf<Msg>>,
    pub link: Arc<Link>,
    slot: Option<OwnedSemaphorePermit>,
}

impl Drop for Session {
    fn drop(&mut self) {
        let (writer, held) = (self.writer.clone(), (self.link.clone(), self.slot.take()));
        tokio::spawn(async move {
            _ = writer.close().await;
            drop(held);
        });
    }
}

impl Pool {
    pub(super) async fn session(
        &self,
        connection: &Connection,
        stop: &CancellationToken,
        log: &Log,
    ) -> Result<Session> {
        self.reach(connection, stop, log).await.map_err(|DialError(_, cause)| Error(cause))
    }

    /// `None` when the host answers. A refused login or a wrong host key is an error: the host is there.
    pub async fn why_unreachable(
        &self,
        connection: &Connection,
        stop: &CancellationToken,
        log: &Log,
    ) -> Result<Option<String>> {
        match self.reach(connection, stop, log).await {
            Ok(_) => Ok(None),
            Err(DialError(Obstacle::Unreachable, cause)) => Ok(Some(cause)),
            Err(DialError(_, cause)) => Err(error!("{cause}")),
        }
    }

    async fn reach(&self, connection: &Connection, stop: &CancellationToken, log: &Log) -> Result<Session, DialError> {
        let (target, started) = (connection.target(), Instant::now());
        let trying = async {
            let (mut pause, mut attempts) = (FIRST_PAUSE, 0);
            loop {
                let DialError(obstacle, cause) = match self.attempt(connection, log).await {
                    Ok(session) => return Ok(session),
                    Err(failure) => failure,
                };
                attempts += 1;
                let is_spent = target
                    .total_timeout
                    .map_or((0..attempts).contains(&target.retries), |limit| started.elapsed() >= limit);
                if obstacle == Obstacle::Final || is_spent {
                    let count = if attempts > 1 { format!(" after {attempts} attempts") } else { String::new() };
                    return Err(DialError(obstacle, format!("can't log in{count}: {cause}")));
                }
                log.status(format!("waiting for {cause} ({} s so far)", started.elapsed().as_secs()));
                tokio::time::sleep(
                    target.total_timeout.map_or(pause, |limit| pause.min(limit.saturating_sub(started.elapsed()))),
                )
                .await;
                pause = pause.mul_f64(1.5).min(LONGEST_PAUSE);
            }
        };
        stop.run_until_cancelled(trying)
            .await
            .unwrap_or_else(|| Err(DialError(Obstacle::Final, format!("still no login to {connection}"))))
    }

    async fn attempt(&self, connection: &Connection, log: &Log) -> Result<Session, DialError> {
        let shared = if connection.reuse {
            lock(&self.shared).entry(connection.clone()).or_default().clone()
        } else {
            Arc::default()
        };
        let asked = Instant::now();
        loop {
            if let Some((link, slot)) = shared.free_slot() {
                match open(&link, connection).await {
                    Ok(channel) => return Ok(Session::new(channel, link, slot)),
                    // The server allows fewer sessions than we thought.
                    Err(russh::Error::ChannelOpenFailure(_)) => slot.forget(),
                    Err(_) => lock(&shared.links).retain(|other| !Arc::ptr_eq(other, &link)),
                }
                continue;
            }
            let mut last_failure = shared.last_failure.lock().await;
            if let Some((_, failure)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
                return Err(failure.clone());
            }
            if shared.free_slot().is_none() {
                let session = self
                    .log_in(connection, log)
                    .await
                    .inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))?;
                lock(&shared.links).push(session.link.clone());
                return Ok(session);
            }
        }
    }

    async fn log_in(&self, connection: &Connection, log: &Log) -> Result<Session, DialError> {
        let first = &connection.hops[0];
        let startups = lock(&self.startups)
            .entry((first.host.clone(), first.port))
            .or_insert_with(|| Arc::new(Semaphore::new(LOGINS_AT_ONCE)))
            .clone();
        let _turn = startups.acquire().await;
        let route = Box::pin(login::dial(connection)).await?;
        route
            .warnings
            .iter()
            .filter(|warning| lock(&self.warned).insert(warning.to_string()))
            .for_each(|warning| log.warn(warning));
        let link =
            Arc::new(Link { route, sessions: Arc::new(Semaphore::new(SESSIONS_PER_LOGIN)), helper: OnceCell::new() });
        let slot = link.sessions.clone().try_acquire_owned().map_err(|_| russh::Error::Disconnect)?;
        let refused = |cause| DialError(Obstacle::LoginRefused, format!("{connection} opens no session: {cause}"));
        Ok(Session::new(open(&link, connection).await.map_err(refused)?, link, slot))
    }
}

impl Shared {
    fn free_slot(&self) -> Option<(Arc<Link>, OwnedSemaphorePermit)> {
        let mut links = lock(&self.links);
        links.retain(|link| !link.route.handle.is_closed());
        links.iter().find_map(|link| Some((link.clone(), link.sessions.clone().try_acquire_owned().ok()?)))
    }
}

async fn open(link: &Link, connection: &Connection) -> Result<russh::Channel<Msg>, russh::Error> {
    let opening = tokio::time::timeout(connection.target().attempt_timeout, link.route.handle.channel_open_session());
    opening.await.unwrap_or(Err(russh::Error::ConnectionTimeout))
}

impl Session {
    fn new(channel: russh::Channel<Msg>, link: Arc<Link>, slot: OwnedSemaphorePermit) -> Session {
        let (reader, writer) = channel.split();
        Session { reader, writer: Arc::new(writer), link, slot: Some(slot) }
    }
}
