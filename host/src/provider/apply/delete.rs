//! The delete of a [`Resource`], with the checks before and after it that keep it from a live thing.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::decide::Subject;
use crate::inputs::{RemoteAccess, Running};
use crate::model::error::{Cause, Error, Result, bail};
use crate::model::value::Value;
use crate::provider::identify::{identity, learn_host_key, machine};
use crate::provider::identity::{Identity, Machine, Sameness};
use crate::provider::live::LiveResource;
use crate::provider::record::Record;
use crate::provider::record::interrupted::Interrupted;
use crate::provider::recovery::{self, Deleted, Existence};
use crate::provider::registry::Registered;
use crate::provider::resource::Resource;
use crate::provider::scope::attempt::within_limits;
use crate::provider::scope::{grants, secrets};

/// Finds the kind of a live resource, by the label of its package and its token.
pub type FindKind<'k> = &'k (dyn Fn(Option<&str>, &str) -> Option<&'k Registered> + Sync);

impl Resource<'_> {
    /// Removes the thing, unless a live resource stands for it. `successor` is the checked inputs of what replaces
    /// it, if the front end knows them; the delete then has those grants too.
    pub async fn delete(&self, record: &Record, successor: Option<&Value>, kinds: FindKind<'_>) -> Result<Deleted> {
        let mut record = record.clone();
        if let Some(successor) = successor.filter(|_| self.schema().declares(Running::SANDBOX)) {
            grants::add_grants(&mut record.inputs, successor, self.scope.is_remote());
        }
        let deleting = async {
            if !self.kind.has_delete(&record) || Box::pin(self.gives_up_on_host(&record)).await? {
                return Ok(Deleted::NotNeeded);
            }
            if self.scope.setup.terms.deletes_blindly {
                return recovery::delete(&self.scope, self.kind, &record).await;
            }
            Box::pin(self.delete_unless_live(&record, kinds)).await
        };
        match self.step("delete", &[&record.inputs, &record.outputs], deleting).await {
            Err(error) if self.is_on_new_machine(&error, &record, successor) => {
                self.scope.log.warn(
                    "the old `delete` was not run: the host shows another key now, so it is taken for a new machine. \
                     If it is the same one, remove the old thing by hand",
                );
                Ok(Deleted::NotNeeded)
            }
            deleted => deleted,
        }
    }

    /// Whether the delete of `record` ended in `error` because its host has been rebuilt for its replacement. A
    /// replacement that pins another key than the one which was shown says that it hasn't.
    fn is_on_new_machine(&self, error: &Error, record: &Record, successor: Option<&Value>) -> bool {
        let (scope, Cause::HostChanged { shown, .. }) = (&self.scope, error.cause()) else { return false };
        let successor = successor
            .map(|inputs| machine(scope, inputs))
            .or_else(|| scope.services.host_keys.successor_of(&scope.address));
        let accepts = |new: Machine| {
            !new.has_address_of(&machine(scope, &record.inputs)) || new.pin.is_none() || new.pin == *shown
        };
        !scope.setup.terms.deletes_blindly && successor.is_some_and(accepts)
    }

    /// Fails if `delete` couldn't run as it was recorded, so that a run can stop before its first step.
    pub fn check_deletable(&self, record: &Record) -> Result<()> {
        if !self.kind.has_delete(record) || record.unsettled.as_ref().is_some_and(Interrupted::is_create) {
            return Ok(());
        }
        if let Some(variable) = record.inputs.forgotten_variable() {
            bail!(
                "it would be deleted, but {variable} no longer has the value that it was recorded with, \
                 so nothing was run. Set the old value for this run, or first apply the new one on its own. \
                 A password or a token that rotates belongs in `credentials`"
            );
        }
        self.kind.check_delete(&self.scope, record)
    }

    async fn delete_unless_live(&self, record: &Record, kinds: FindKind<'_>) -> Result<Deleted> {
        let (scope, live) = (&self.scope, &self.scope.services.live);
        let mut own = identity(scope, self.kind, record);
        if own.machine.lacks_host_key() && scope.services.executor.ssh.has_seen_a_key() {
            // A resource that this deployment has made may be on this very host, under another of its names.
            learn_host_key(scope, record).await;
            own = identity(scope, self.kind, record);
        }
        let matches = live.matches(&own)?;
        if let Some(reason) = matches.iter().find_map(|(sameness, other)| self.reason_to_spare(&own, *sameness, other))
        {
            scope.log.warn(format!("`delete` was not run: {reason}"));
            return Ok(Deleted::NotNeeded);
        }
        let running = live.begin_delete(&own);
        let at_risk = self.at_risk(record, &own, matches.into_iter().map(|(_, other)| other)).await?;
        let deleted = recovery::delete(scope, self.kind, record).await?;
        drop(running);
        let mut gone = Vec::new();
        for other in at_risk.iter().filter(|_| deleted == Deleted::Yes) {
            if self.is_gone(other, kinds).await {
                gone.push(other.name.clone());
            }
        }
        Ok(if gone.is_empty() { deleted } else { Deleted::WithOthers(gone) })
    }

    /// Why deleting the thing `own` would remove that of the live resource `other`, if there is reason to think so.
    fn reason_to_spare(&self, own: &Identity, sameness: Sameness, other: &LiveResource) -> Option<String> {
        let (name, theirs) = (&other.name, &other.identity);
        let is_successor = own.has_key_of(theirs);
        let who = if is_successor { "its replacement" } else { name };
        let is_recent = other.is_new || is_successor;
        let by_hand = "If they are two things, remove the old one by hand";
        if own.is_copy && theirs.is_copy {
            None
        } else if sameness == Sameness::Same {
            let rename =
                if other.is_new && !is_successor { ". To rename a resource, use the option `aliases`" } else { "" };
            Some(format!("{who} stays, and is the same thing{rename}"))
        } else if is_recent && own.has_output_id_of(theirs) {
            Some(format!("{who} has the same id. {by_hand}"))
        } else if other.existed == Some(true) && is_recent {
            Some(format!(
                "`read` found the thing of {who} before that was created, so it is likely this one. {by_hand}"
            ))
        } else {
            // The command line has put such a delete first, or has had `read` look. Pulumi can do neither.
            let is_unchecked = self.scope.setup.terms.sees_part_of_deployment && other.existed.is_none();
            let is_alike = is_successor
                || (own.has_location_of(theirs) && (own.has_names_of(theirs) || own.is_nameless_like(theirs)));
            (is_unchecked && other.is_new && is_alike).then(|| {
                format!("Pulumi has made {who} first, and nothing shows that this is another thing. {by_hand}")
            })
        }
    }

    /// The live resources to read after the delete: its replacement, and the new ones that may be the same thing.
    async fn at_risk(
        &self,
        record: &Record,
        own: &Identity,
        matches: impl Iterator<Item = Arc<LiveResource>>,
    ) -> Result<Vec<Arc<LiveResource>>> {
        let others = matches.filter(|other| other.record.is_some() && !own.has_key_of(&other.identity));
        let (mut at_risk, older): (Vec<_>, Vec<_>) =
            others.partition(|other| other.is_new || other.existed == Some(true));
        // Pulumi tries a failed delete again, and by then the thing that it took along is no longer new.
        if !older.is_empty() && self.scope.setup.terms.sees_part_of_deployment {
            let existence = recovery::look(&self.scope.with_quiet_log(), self.kind, record).await?;
            at_risk.extend(older.into_iter().filter(|_| matches!(existence, Existence::Absent)));
        }
        at_risk.extend(self.scope.services.live.at(&self.scope.address));
        Ok(at_risk)
    }

    /// Whether `read` says that the thing of a live resource doesn't exist.
    async fn is_gone(&self, other: &LiveResource, kinds: FindKind<'_>) -> bool {
        let token = &other.identity.token;
        let (Some(record), Some(entry)) = (&other.record, kinds(other.package.as_deref(), token)) else { return false };
        let subject = Subject { kind: token.clone(), name: other.name.clone(), ..self.scope.subject.clone() };
        let resource = Resource::new(self.scope.services, self.scope.setup, entry, subject, self.log().quiet());
        [&record.inputs, &record.outputs].into_iter().for_each(|values| secrets::hide(&resource.scope, values));
        matches!(recovery::look(&resource.scope, resource.kind, record).await, Ok(Existence::Absent))
    }

    /// Whether the host is unreachable, and the user has said to forget the resource then. A host
    /// that refuses the login, or shows the wrong key, is there: that is an error.
    async fn gives_up_on_host(&self, record: &Record) -> Result<bool> {
        let scope = &self.scope;
        let remote: RemoteAccess = scope.read(&record.inputs);
        if !(scope.is_remote() && self.kind.needs_host_to_delete())
            || !(scope.services.delete_unreachable || remote.delete_unreachable)
        {
            return Ok(false);
        }
        let (connection, stop) = (grants::connection(scope, &remote).await?, CancellationToken::new());
        let probing = scope.services.executor.ssh.probe(&connection, &stop, &scope.log);
        match within_limits(scope, &scope.read(&record.inputs), &stop, probing).await.0 {
            Err(error) if matches!(error.cause(), Cause::Unreachable { .. }) => {
                scope.log.warn(format!("nothing was deleted on the host, and the resource is forgotten: {error}"));
                Ok(true)
            }
            reached => reached.map(|()| false),
        }
    }
}
