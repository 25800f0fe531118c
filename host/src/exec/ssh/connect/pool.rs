//! Shares logins among commands, within a stock server's limits.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use russh::client::Msg;
use russh::{ChannelReadHalf, ChannelWriteHalf};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::login::{self, DialError, DialErrorKind, Route};
use crate::exec::ssh::config::connection::Connection;
use crate::exec::ssh::helper::Helper;
use crate::exec::ssh::trust::hop::Hop;
use crate::exec::ssh::trust::host_key::{RECORDED, pinned_fingerprint};
use crate::model::{Cause, Error, Result};
use crate::output::Log;
use crate::support::background::lock;
use crate::support::opaque::Opaque;

/// The most sessions that share one login. It is below sshd's `MaxSessions` of 10, because sshd frees a closed
/// session a moment after we do.
const SESSIONS_PER_LOGIN: usize = 8;
/// The most logins in progress to one server. It is below sshd's `MaxStartups` of 10, with room for other clients.
const LOGINS_AT_ONCE: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// One login, which several sessions use at once.
pub struct SharedRoute {
    pub route: Route,
    /// A permit for each further session that it can take.
    sessions: Arc<Semaphore>,
    /// The sandbox's helper for this host, once a confined command has needed it: for the user, and for `sudo`.
    pub helpers: [OnceCell<Helper>; 2],
}

#[derive(Default)]
struct HostRoutes {
    routes: Mutex<Vec<Arc<SharedRoute>>>,
    /// When and how the last login failed. It is locked while logging in, and those who waited take that
    /// failure as theirs, in place of each repeating it.
    last_failure: tokio::sync::Mutex<Option<(Instant, DialError)>>,
}

/// Every open login, for commands and copies to share.
#[derive(Default)]
pub struct Pool {
    hosts: Opaque<Mutex<HashMap<Connection, Arc<HostRoutes>>>>,
    /// For each host and port that is dialled, a permit for each further login that may be in progress.
    startups: Mutex<HashMap<(String, u16), Arc<Semaphore>>>,
    /// The warnings that have been logged, so that each is logged once.
    warned: Mutex<HashSet<String>>,
    /// The key that the host at each address has shown, and that of each hop by its [place](Connection::places).
    shown_keys: Mutex<HashMap<String, String>>,
}

/// An open SSH session, for one command or for SFTP. The host has just answered on it, so its connection is
/// alive. Dropping it closes the session.
pub struct SessionChannel {
    pub reader: ChannelReadHalf,
    pub writer: Arc<ChannelWriteHalf<Msg>>,
    /// The login that it runs on.
    pub shared: Opaque<Arc<SharedRoute>>,
    slot: Option<OwnedSemaphorePermit>,
}

impl Drop for SessionChannel {
    fn drop(&mut self) {
        let writer = self.writer.clone();
        let held = (Arc::clone(&self.shared), self.slot.take());
        tokio::spawn(async move {
            _ = writer.close().await;
            drop(held);
        });
    }
}

impl Pool {
    /// Opens a session, logging in first if no login has room, and retrying as `connection` allows.
    pub async fn session(
        &self,
        connection: &Connection,
        stop: &CancellationToken,
        log: &Log,
    ) -> Result<SessionChannel> {
        self.reach(connection, stop, log).boxed().await.map_err(|DialError(kind, account)| match kind {
            DialErrorKind::Unreachable => Cause::Unreachable { account }.into(),
            DialErrorKind::OtherKey => Cause::HostChanged { shown: pinned_fingerprint(&account), account }.into(),
            DialErrorKind::LoginRefused | DialErrorKind::Final => Error::other(account),
        })
    }

    /// Logs in, and runs nothing. Fails with [`Cause::Unreachable`] if the host doesn't answer.
    pub async fn probe(&self, connection: &Connection, stop: &CancellationToken, log: &Log) -> Result<()> {
        self.session(connection, stop, log).await.map(drop)
    }

    /// The key that the host at this [address](Connection::address) or [place](Connection::places) has shown, if it has
    /// had a login.
    pub fn shown_key(&self, at: &str) -> Option<String> {
        lock(&self.shown_keys).get(at).cloned()
    }

    pub fn has_seen_a_key(&self) -> bool {
        !lock(&self.shown_keys).is_empty()
    }

    /// Repeats [`Pool::attempt`], with growing pauses, until it succeeds or the connection's limits are spent.
    async fn reach(
        &self,
        connection: &Connection,
        stop: &CancellationToken,
        log: &Log,
    ) -> Result<SessionChannel, DialError> {
        let target = connection.target();
        let started = Instant::now();
        let trying = async {
            let mut pause = FIRST_PAUSE;
            let mut attempts = 0;
            let mut has_answered = false;
            let mut has_refused = vec![false; connection.hops.len()];
            loop {
                let DialError(kind, cause) = match self.attempt(connection, &mut has_refused, log).await {
                    Ok(session) => return Ok(session),
                    Err(failure) => failure,
                };
                attempts += 1;
                // A host that has answered once is there, even if it then shuts us out.
                has_answered |= kind == DialErrorKind::LoginRefused;
                let is_final = matches!(kind, DialErrorKind::Final | DialErrorKind::OtherKey);
                let kind = if has_answered && !is_final { DialErrorKind::LoginRefused } else { kind };
                let time_left = target.total_timeout.map(|limit| limit.saturating_sub(started.elapsed()));
                // A time limit takes the place of the count, and a negative count never runs out.
                let is_spent = time_left.map_or((0..attempts).contains(&target.retries), |left| left.is_zero());
                if is_final || is_spent {
                    let count = if attempts > 1 { format!(" after {attempts} attempts") } else { String::new() };
                    return Err(DialError(kind, format!("can't log in{count}: {cause}")));
                }
                log.status(format!("waiting for {cause} ({} s so far)", started.elapsed().as_secs()));
                tokio::time::sleep(time_left.map_or(pause, |left| pause.min(left))).await;
                pause = pause.mul_f64(1.5).min(LONGEST_PAUSE);
            }
        };
        stop.run_until_cancelled(trying)
            .await
            .unwrap_or_else(|| Err(DialError(DialErrorKind::Final, format!("still no login to {connection}"))))
    }

    /// Opens a session on a login that has room, or else on one new login.
    async fn attempt(
        &self,
        connection: &Connection,
        has_refused: &mut [bool],
        log: &Log,
    ) -> Result<SessionChannel, DialError> {
        let host = if connection.reuse {
            // Resources share a login whether or not they have recorded its key.
            let mut shared = connection.clone();
            shared.hops.iter_mut().for_each(|hop| hop.recorded_key = None);
            lock(&self.hosts).entry(shared).or_default().clone()
        } else {
            Arc::default()
        };
        let asked = Instant::now();
        loop {
            if let Some((shared, slot)) = host.free_slot(connection) {
                match open(&shared, connection).await {
                    Ok(channel) => return Ok(SessionChannel::new(channel, shared, slot)),
                    // The server allows fewer sessions than we thought.
                    Err(russh::Error::ChannelOpenFailure(_)) => slot.forget(),
                    Err(_) => lock(&host.routes).retain(|other| !Arc::ptr_eq(other, &shared)),
                }
                continue;
            }
            let mut last_failure = host.last_failure.lock().await;
            if let Some((_, failure)) =
                last_failure.as_ref().filter(|(at, failure)| *at > asked && !failure.1.contains(RECORDED))
            {
                return Err(failure.clone());
            }
            if host.free_slot(connection).is_none() {
                let session = self
                    .log_in(connection, has_refused, log)
                    .await
                    .inspect_err(|failure| *last_failure = Some((Instant::now(), failure.clone())))?;
                lock(&host.routes).push(Arc::clone(&session.shared));
                return Ok(session);
            }
        }
    }

    /// Makes a new login, and opens its first session.
    async fn log_in(
        &self,
        connection: &Connection,
        has_refused: &mut [bool],
        log: &Log,
    ) -> Result<SessionChannel, DialError> {
        let first = &connection.hops[0];
        let startups = lock(&self.startups)
            .entry((first.host.clone(), first.port))
            .or_insert_with(|| Arc::new(Semaphore::new(LOGINS_AT_ONCE)))
            .clone();
        let _turn = startups.acquire().await;
        tracing::debug!(to = %connection, hops = connection.hops.len(), "logging in");
        let route = Box::pin(login::dial(connection, has_refused)).await?;
        let own = route.keys.last().map(|key| (connection.address.clone(), key.clone()));
        lock(&self.shown_keys).extend(connection.places().into_iter().zip(route.keys.clone()).chain(own));
        for warning in &route.warnings {
            if lock(&self.warned).insert(warning.clone()) {
                log.warn(warning);
            }
        }
        let shared = Arc::new(SharedRoute {
            route,
            sessions: Arc::new(Semaphore::new(SESSIONS_PER_LOGIN)),
            helpers: Default::default(),
        });
        let slot = shared.sessions.clone().try_acquire_owned().map_err(|_| russh::Error::Disconnect)?;
        let refused = |cause| DialError(DialErrorKind::LoginRefused, format!("{connection} opens no session: {cause}"));
        Ok(SessionChannel::new(open(&shared, connection).await.map_err(refused)?, shared, slot))
    }
}

impl HostRoutes {
    /// Finds a live login with room for a session, on which each hop showed the key that `connection` has recorded, and
    /// takes that room.
    fn free_slot(&self, connection: &Connection) -> Option<(Arc<SharedRoute>, OwnedSemaphorePermit)> {
        let mut routes = lock(&self.routes);
        routes.retain(|shared| !shared.route.handle.is_closed());
        let is_recorded = |(hop, shown): (&Hop, &String)| hop.binding_key().is_none_or(|recorded| recorded == shown);
        let mut trusted =
            routes.iter().filter(|shared| connection.hops.iter().zip(&shared.route.keys).all(is_recorded));
        trusted.find_map(|shared| Some((shared.clone(), shared.sessions.clone().try_acquire_owned().ok()?)))
    }
}

async fn open(shared: &SharedRoute, connection: &Connection) -> Result<russh::Channel<Msg>, russh::Error> {
    let opening = tokio::time::timeout(connection.target().attempt_timeout, shared.route.handle.channel_open_session());
    opening.await.unwrap_or(Err(russh::Error::ConnectionTimeout))
}

impl SessionChannel {
    fn new(channel: russh::Channel<Msg>, shared: Arc<SharedRoute>, slot: OwnedSemaphorePermit) -> SessionChannel {
        let (reader, writer) = channel.split();
        SessionChannel { reader, writer: Arc::new(writer), shared: shared.into(), slot: Some(slot) }
    }
}
