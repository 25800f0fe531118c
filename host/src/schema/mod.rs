//! Every input, declared once. Checking, comparing, the Pulumi schema, the JSON Schemas and the
//! reference page all come from these declarations.

mod compare;
mod conform;
pub mod connection;
pub mod json_schema;
pub mod reference;
pub mod resources;
pub mod sandbox;
pub mod settings;
pub mod units;

pub use compare::{comparable, inputs_of, without_default_lists};
pub use conform::{Strictness, conform, note_default};

use crate::value::{Path, Step, Value};

/// In each object, the keys that Check filled in.
pub const DEFAULTS_KEY: &str = "__defaults";

pub type Validator = fn(&Value) -> Result<(), String>;

#[derive(Clone, Copy)]
pub enum Type {
    Text,
    /// Text that goes into a command line, a path or an environment, where NUL can't.
    Word,
    Bool,
    Integer(i64, i64),
    Seconds,
    Size,
    Any,
    /// Any value. In `wasmcmd.yaml` a number keeps its spelling, so that 1.1 and 1.10 differ.
    Trigger,
    /// One of some words. The first field is the type's token in the Pulumi schema.
    Choice(&'static str, &'static [&'static str]),
    List(&'static Type),
    Map(&'static Type),
    /// Environment variables.
    Variables,
    Object(&'static Object),
    Asset,
    Archive,
    AssetOrArchive,
    /// A type whose values must also pass a check.
    Checked(&'static Type, Validator),
}

pub struct Object {
    /// `module:Name`.
    pub token: &'static str,
    pub doc: &'static str,
    pub groups: &'static [&'static [Field]],
}

#[derive(Clone, Copy)]
pub enum Constant {
    Bool(bool),
    Number(f64),
    Text(&'static str),
}

#[derive(Clone, Copy)]
pub struct Field {
    pub name: &'static str,
    pub ty: Type,
    pub doc: &'static str,
    pub default: Option<Constant>,
    pub required: bool,
    /// A change to it alone is saved, and runs nothing.
    pub bookkeeping: bool,
    pub secret: bool,
    /// pulumi-command has it too.
    pub upstream: bool,
    /// Check writes the default into the inputs, as pulumi-command does.
    pub filled: bool,
    /// An empty list or map means something other than leaving it out.
    pub keeps_empty: bool,
    /// Check works it out; the user doesn't give it.
    pub computed: bool,
}

pub const fn field(name: &'static str, ty: Type, doc: &'static str) -> Field {
    Field {
        name,
        ty,
        doc,
        default: None,
        required: false,
        bookkeeping: false,
        secret: false,
        upstream: false,
        filled: false,
        keeps_empty: false,
        computed: false,
    }
}

impl Field {
    pub const fn or(self, default: Constant) -> Field {
        Field { default: Some(default), ..self }
    }

    pub const fn filled_with(self, default: Constant) -> Field {
        Field { filled: true, ..self.or(default) }
    }

    pub const fn required(self) -> Field {
        Field { required: true, ..self }
    }

    pub const fn bookkeeping(self) -> Field {
        Field { bookkeeping: true, ..self }
    }

    pub const fn secret(self) -> Field {
        Field { secret: true, ..self }
    }

    pub const fn upstream(self) -> Field {
        Field { upstream: true, ..self }
    }

    pub const fn keeps_empty(self) -> Field {
        Field { keeps_empty: true, ..self }
    }

    pub const fn computed(self) -> Field {
        Field { computed: true, ..self }
    }
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Value {
        match constant {
            Constant::Bool(flag) => flag.into(),
            Constant::Number(number) => number.into(),
            Constant::Text(text) => text.into(),
        }
    }
}

impl Type {
    pub fn unchecked(self) -> Type {
        if let Type::Checked(inner, _) = self { inner.unchecked() } else { self }
    }

    /// The type of what lies one step inside a value of this type.
    pub fn inside(self, step: &Step) -> Type {
        match (self.unchecked(), step) {
            (Type::Object(object), Step::Key(key)) => object.field(key).map_or(Type::Any, |field| field.ty),
            (Type::List(item) | Type::Map(item), _) => *item,
            (Type::Variables, _) => Type::Word,
            (Type::Trigger, _) => Type::Trigger,
            _ => Type::Any,
        }
    }
}

impl Object {
    pub fn name(&self) -> &'static str {
        self.token.rsplit(':').next().unwrap_or(self.token)
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static Field> + Clone + use<> {
        self.groups.iter().copied().flatten()
    }

    pub fn field(&self, name: &str) -> Option<&'static Field> {
        self.fields().find(|field| field.name == name)
    }

    /// The declared fields that `path` passes through.
    pub fn fields_along<'a>(&'static self, path: &'a Path) -> impl Iterator<Item = &'static Field> + 'a {
        path.steps().iter().scan(Some(self), |object, step| {
            let Step::Key(key) = step else { return None };
            let field = (*object)?.field(key)?;
            *object = if let Type::Object(inner) = field.ty.unchecked() { Some(inner) } else { None };
            Some(field)
        })
    }

    pub fn is_bookkeeping(&'static self, path: &Path) -> bool {
        self.fields_along(path).any(|field| field.bookkeeping)
    }
}
