//! The ways in which front ends differ.

use crate::model::Value;

#[derive(Clone, Copy, Default)]
pub struct FrontendOptions {
    /// Assets arrive with their hashes, which for a file is its SHA-256.
    pub assets_are_hashed: bool,
    /// Without a policy, a file is read through any link, even one that a command could have planted.
    pub follows_any_link: bool,
    /// A script's first line doesn't pick its interpreter.
    pub ignores_shebangs: bool,
    /// A secret may become empty, like any other value.
    pub lets_secrets_empty: bool,
    /// Secrets that aren't set count as unchanged, and nothing will be applied.
    pub plans_without_secrets: bool,
    /// A connection comes marked secret as a whole, so it can't be told whether its user is one.
    pub hides_ssh_users: bool,
    /// A password that a host has refused is offered again at each attempt.
    pub repeats_passwords: bool,
    /// A copy writes into the files that are there, through any link, and sets no mode.
    pub copies_in_place: bool,
    /// A delete runs whatever else stands for its thing, and whatever value it lacks.
    pub deletes_blindly: bool,
    /// An outside engine orders the steps, and shows each call only one resource.
    pub sees_part_of_deployment: bool,
    pub shows_outlines: bool,
    /// Whether the front end would take a value for one of its own markers. No command may hand such a value back.
    pub is_reserved: Option<fn(&Value) -> bool>,
    /// The command with which the user takes a resource out of the state, with `NAME` for its name.
    pub forget_command: &'static str,
    /// How the user has the grants of a resource's commands learnt.
    pub learn_advice: &'static str,
}
