//! What a front end settles before it asks about any resource.

use crate::config::policy::Policy;
use crate::model::value::Value;

/// The provider's configuration, or the `defaults` of `wasmcmd.yaml`, and the policies.
#[derive(Default)]
pub struct Setup {
    /// Merged into each resource's inputs by Check.
    pub defaults: Value,
    /// Every one of them applies.
    pub policies: Vec<Policy>,
    /// What the front end promises, and asks for.
    pub terms: FrontendOptions,
}

/// The ways in which front ends differ.
#[derive(Clone, Copy, Default)]
pub struct FrontendOptions {
    /// Assets arrive with Pulumi's hashes, which for a file is its SHA-256.
    pub assets_are_hashed: bool,
    /// Without a policy, a file is read through any link, even one that a command could have planted.
    pub follows_any_link: bool,
    /// A script's first line doesn't pick its interpreter.
    pub ignores_shebangs: bool,
    /// A secret may become empty, like any other value.
    pub lets_secrets_empty: bool,
    /// A connection comes marked secret as a whole, so it can't be told whether its user is one.
    pub hides_ssh_users: bool,
    /// A password that a host has refused is offered again at each attempt, as pulumi-command does.
    pub repeats_passwords: bool,
    /// A copy writes into the files that are there, through any link, and sets no mode, as pulumi-command does.
    pub copies_in_place: bool,
    /// A delete runs whatever else stands for its thing, and whatever value it lacks, as pulumi-command's does.
    pub deletes_blindly: bool,
    /// An engine orders the steps, and shows each call only one resource.
    pub sees_part_of_deployment: bool,
    /// The command with which the user takes a resource out of the state, with `NAME` for its name.
    pub forget_command: &'static str,
}
