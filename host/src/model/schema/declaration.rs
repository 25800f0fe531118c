//! The description of inputs and outputs as data, so that one can come from a struct or from a file.

use std::sync::Arc;

use crate::model::value::{Path, Segment, Value};

/// A further check on a value of the right type. The error says what to write instead.
pub type Validator = fn(&Value) -> Result<(), String>;

#[derive(Clone)]
pub enum Type {
    Text,
    /// Text that goes into a command line, a path or an environment, where NUL can't.
    Word,
    Bool,
    /// A whole number from the first to the second, both included.
    Integer(i64, i64),
    WholeNumber,
    Number,
    /// One of some numbers of a type.
    Among(Box<Type>, Vec<Value>),
    /// Text that a regular expression matches as a whole. The second field is that as it was written.
    Matching(Arc<regex::Regex>, String),
    /// Seconds, or a time with its unit.
    Seconds,
    /// Bytes, or a size with its unit.
    Size,
    Any,
    /// Any value. In `wasmcmd.yaml` a number keeps its spelling, so that 1.1 and 1.10 differ.
    Trigger,
    /// One of some words. The first field is the type's token in an SDK.
    Choice(String, Vec<String>),
    List(Box<Type>),
    Map(Box<Type>),
    Variables,
    Object(Arc<Object>),
    Asset,
    Archive,
    AssetOrArchive,
    /// A type whose values must also pass a check.
    Checked(Box<Type>, Validator),
}

impl Type {
    pub fn choice<'a>(token: &str, words: impl IntoIterator<Item = &'a str>) -> Type {
        Type::Choice(token.into(), words.into_iter().map(String::from).collect())
    }

    pub fn list(self) -> Type {
        Type::List(Box::new(self))
    }

    pub fn map(self) -> Type {
        Type::Map(Box::new(self))
    }

    pub fn checked(self, validator: Validator) -> Type {
        Type::Checked(Box::new(self), validator)
    }

    pub fn unchecked(&self) -> &Type {
        match self {
            Type::Checked(inner, _) | Type::Among(inner, _) => inner.unchecked(),
            Type::Matching(..) => &Type::Word,
            other => other,
        }
    }

    pub fn as_object(&self) -> Option<&Object> {
        if let Type::Object(object) = self.unchecked() { Some(object) } else { None }
    }

    fn mark_secrets(&self, value: &mut Value) {
        match (self.unchecked(), value.plain_mut()) {
            (Type::Object(object), Value::Map(map)) => {
                for (field, each) in map.iter_mut().filter_map(|(key, each)| Some((object.field(key)?, each))) {
                    *each = field.with_secrets_marked(std::mem::take(each));
                }
            }
            (Type::List(item) | Type::Map(item), Value::Map(map)) => {
                map.values_mut().for_each(|each| item.mark_secrets(each))
            }
            (Type::List(item) | Type::Map(item), Value::List(items)) => {
                items.iter_mut().for_each(|each| item.mark_secrets(each))
            }
            _ => {}
        }
    }

    /// The type of what lies at `segment` inside a value of this type.
    pub fn inside(&self, segment: &Segment) -> &Type {
        match (self.unchecked(), segment) {
            (Type::Object(object), Segment::Key(key)) => object.field(key).map_or(&Type::Any, |field| &field.ty),
            (Type::List(item) | Type::Map(item), _) => item,
            (Type::Variables, _) => &Type::Word,
            (Type::Trigger, _) => &Type::Trigger,
            _ => &Type::Any,
        }
    }
}

/// One key of an [`Object`]. Each method below is also an option of `#[field(...)]`.
#[derive(Clone)]
pub struct Field {
    /// The key, as users write it.
    pub name: String,
    pub ty: Type,
    /// Its text in the reference, in editors and in the SDKs.
    pub doc: String,
    pub default: Option<Value>,
    /// The input that it is worked out from. It counts as changed only when that has no change and isn't ignored.
    pub part_of: Option<&'static str>,
    /// Its other properties.
    pub is: Flags,
}

/// The yes-or-no properties of a [`Field`].
#[derive(Clone, Copy, Default)]
pub struct Flags {
    pub required: bool,
    /// The provider's defaults may supply it, so an SDK must not demand it though it is required.
    pub defaultable: bool,
    /// A change to it alone is saved, and runs nothing.
    pub bookkeeping: bool,
    /// It is secret however it was given. Of a secret object, only the secret fields are masked:
    /// a connection's host and user are in every other message.
    pub secret: bool,
    /// Check writes the default into the inputs.
    pub filled: bool,
    /// While it is true, Check fills in no default beside it, since those come from elsewhere.
    pub stops_filling: bool,
    /// An empty list or map means something other than leaving it out.
    pub keeps_empty: bool,
    /// Check works it out; the user doesn't give it.
    pub computed: bool,
    /// Either side of a diff may lack it, and that is no change. A record that lacks it takes it
    /// from the inputs that were last checked.
    pub best_effort: bool,
    /// It is what a command printed. It is secret for what it holds, so its other lines aren't masked.
    pub printed: bool,
    /// A package declares it. Whatever its key, it means nothing to the provider.
    pub package_defined: bool,
    /// It is a list whose order makes no difference.
    pub unordered: bool,
}

macro_rules! flag_setters {
    ($($flag:ident),*) => {$(
        #[doc = concat!("Sets [`Flags::", stringify!($flag), "`].")]
        pub fn $flag(mut self) -> Field {
            self.is.$flag = true;
            self
        }
    )*};
}

impl Field {
    pub fn new(name: &str, ty: Type, doc: &str) -> Field {
        Field { name: name.into(), ty, doc: doc.into(), default: None, part_of: None, is: Flags::default() }
    }

    /// Whether it is ours to keep track with, and no user's or SDK's business.
    pub fn is_hidden(&self) -> bool {
        self.name.starts_with("__")
    }

    /// Whether it is secret, or has a field at any depth inside it that is.
    pub fn holds_secret(&self) -> bool {
        let mut ty = self.ty.unchecked();
        while let Type::List(item) | Type::Map(item) = ty {
            ty = item.unchecked();
        }
        self.is.secret || ty.as_object().is_some_and(|object| object.fields.iter().any(Field::holds_secret))
    }

    /// `value`, with those parts marked. It need not fit the type.
    pub fn with_secrets_marked(&self, mut value: Value) -> Value {
        self.ty.mark_secrets(&mut value);
        let is_secret = self.is.secret && !value.is_null();
        value.secret_if(is_secret)
    }

    /// Gives it a narrower type than its Rust type implies.
    pub fn ty(self, ty: Type) -> Field {
        Field { ty, ..self }
    }

    /// Gives it a default, which is used and not recorded.
    pub fn default(self, default: impl Into<Value>) -> Field {
        Field { default: Some(default.into()), ..self }
    }

    /// Gives it a default that Check writes into the inputs.
    pub fn filled(mut self, default: impl Into<Value>) -> Field {
        self.is.filled = true;
        self.default(default)
    }

    pub fn part_of(self, whole: &'static str) -> Field {
        Field { part_of: Some(whole), ..self }
    }

    flag_setters!(required, defaultable, bookkeeping, secret, stops_filling, keeps_empty);
    flag_setters!(computed, best_effort, printed);
}

/// A map with declared keys: a resource's inputs, a connection, a policy.
#[derive(Clone)]
pub struct Object {
    /// `module:Name`. Empty for a group of fields that is only ever part of another object.
    pub token: String,
    /// Its text in the reference, in editors and in the SDKs.
    pub doc: String,
    /// In the order in which the reference lists them.
    pub fields: Vec<Field>,
    /// Keys that users may expect here and that aren't offered, each with what to tell them.
    pub withheld: Vec<(String, &'static str)>,
}

impl Object {
    pub fn new(token: &str, doc: &str, fields: Vec<Field>) -> Object {
        Object { token: token.into(), doc: doc.into(), fields, withheld: Vec::new() }
    }

    pub fn name(&self) -> &str {
        self.token.rsplit(':').next().unwrap_or(&self.token)
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|field| field.name.as_str())
    }

    pub fn fields_along<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Field> {
        path.segments().iter().scan(Some(self), |object, segment| {
            let Segment::Key(key) = segment else { return None };
            let field = (*object)?.field(key)?;
            *object = field.ty.as_object();
            Some(field)
        })
    }

    pub fn is_bookkeeping(&self, path: &Path) -> bool {
        self.fields_along(path).any(|field| field.is.bookkeeping)
    }
}

/// Whether a kind is kept in the state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It is created once, recorded, and later updated or deleted.
    Resource,
    /// It is run whenever it is asked for, and nothing is recorded.
    Function,
}

/// The inputs and outputs of one kind of resource or function.
#[derive(Clone)]
pub struct Schema {
    pub role: Role,
    pub inputs: Arc<Object>,
    /// What it has besides its inputs, which are outputs too.
    pub outputs: Vec<Field>,
}

impl Schema {
    /// The schema of a resource. `token` is `module:Name`.
    pub fn resource(token: &str, doc: &str, inputs: Vec<Field>, outputs: Vec<Field>) -> Schema {
        Schema { role: Role::Resource, inputs: Object::new(token, doc, inputs).into(), outputs }
    }

    /// The schema of a function. `token` is `module:name`.
    pub fn function(token: &str, doc: &str, arguments: Vec<Field>, outputs: Vec<Field>) -> Schema {
        Schema { role: Role::Function, ..Schema::resource(token, doc, arguments, outputs) }
    }

    /// `module:Name`.
    pub fn token(&self) -> &str {
        &self.inputs.token
    }

    pub fn input_type(&self) -> Type {
        Type::Object(self.inputs.clone())
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.inputs.field(name).or_else(|| self.outputs.iter().find(|field| field.name == name))
    }

    /// The outputs that its scripts give, and that hold a secret by their declaration.
    pub fn secret_outputs(&self) -> impl Iterator<Item = &Field> {
        self.outputs.iter().filter(|field| field.is.package_defined && field.holds_secret())
    }

    /// Whether it has an input or an output with this key, and with the meaning that we give that key.
    pub fn declares(&self, name: &str) -> bool {
        self.field(name).is_some_and(|field| !field.is.package_defined)
    }
}
