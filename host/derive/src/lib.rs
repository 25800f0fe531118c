//! `#[derive(Declared)]`, which makes one struct both the declaration of some inputs and the type
//! that code reads them as. `wasmcmd::model::schema::Declared` describes the attributes.

use heck::ToLowerCamelCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Attribute, Data, DeriveInput, Expr, ExprLit, Ident, Lit, Meta};

/// Implements `Declared`, `Input` and `Default`, and adds a constant with each field's key.
#[proc_macro_derive(Declared, attributes(declared, field))]
pub fn derive_declared(item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&syn::parse_macro_input!(item)).unwrap_or_else(syn::Error::into_compile_error).into()
}

struct Expanded {
    /// A statement that adds it to the list `fields`.
    declare: TokenStream,
    /// Its part of the struct expression, read from `given`.
    read: TokenStream,
    key: TokenStream,
}

fn expand(item: &DeriveInput) -> syn::Result<TokenStream> {
    let Data::Struct(data) = &item.data else {
        return Err(syn::Error::new_spanned(item, "only a struct can be declared"));
    };
    let fields = data.fields.iter().map(expand_field).collect::<syn::Result<Vec<_>>>()?;
    let declare = fields.iter().map(|field| &field.declare);
    let read = fields.iter().map(|field| &field.read);
    let names = data.fields.iter().map(|field| &field.ident);
    let keys = fields.iter().map(|field| &field.key);

    let name = &item.ident;
    let doc = first_paragraph(&item.attrs);
    let options = options(&item.attrs, "declared")?;
    let token = value_of(&options, "token").map_or_else(|| quote!(""), |token| quote!(#token));
    let check = value_of(&options, "check").map(|check| quote!(.checked(#check)));
    Ok(quote! {
        #[allow(dead_code, reason = "a field or a key may be needed only by the declaration")]
        impl #name {
            #(#keys)*

            fn use_every_field(&self) {
                #(let _ = &self.#names;)*
            }
        }

        impl crate::model::schema::Declared for #name {
            fn object() -> &'static std::sync::Arc<crate::model::schema::Object> {
                static OBJECT: std::sync::OnceLock<std::sync::Arc<crate::model::schema::Object>> = std::sync::OnceLock::new();
                OBJECT.get_or_init(|| {
                    let mut fields = Vec::new();
                    #(#declare)*
                    crate::model::schema::Object::new(#token, #doc, fields).into()
                })
            }

            fn read_fields(given: crate::model::schema::Given<'_>) -> Self {
                #name { #(#read),* }
            }
        }

        impl crate::model::schema::Input for #name {
            fn ty() -> crate::model::schema::Type {
                crate::model::schema::Type::Object(<Self as crate::model::schema::Declared>::object().clone()) #check
            }

            fn read(given: crate::model::schema::Given<'_>) -> Option<Self> {
                given.known().map(|_| <Self as crate::model::schema::Declared>::read_fields(given))
            }
        }

        impl Default for #name {
            fn default() -> Self {
                <Self as crate::model::schema::Declared>::from_value(&crate::model::value::Value::Null)
            }
        }
    })
}

fn expand_field(field: &syn::Field) -> syn::Result<Expanded> {
    let name = field.ident.as_ref().ok_or_else(|| syn::Error::new_spanned(field, "a field needs a name"))?;
    let ty = &field.ty;
    let options = options(&field.attrs, "field")?;
    if options.iter().any(|(option, _)| option == "flatten") {
        return Ok(Expanded {
            declare: quote!(fields.extend(<#ty as crate::model::schema::Declared>::fields());),
            read: quote!(#name: crate::model::schema::Declared::read_fields(given)),
            key: TokenStream::new(),
        });
    }
    let doc = first_paragraph(&field.attrs);
    if doc.is_empty() {
        return Err(syn::Error::new_spanned(name, "add a doc comment: it is this field's text in the reference"));
    }
    let plain_name = syn::ext::IdentExt::unraw(name).to_string();
    let key = plain_name.to_lower_camel_case();
    let constant = format_ident!("{}", plain_name.to_uppercase());
    let constant_doc = format!("The key `{key}`.");
    let calls = options.iter().map(|(option, value)| quote!(.#option(#value)));
    let default = match value_of(&options, "default").or(value_of(&options, "filled")) {
        Some(default) => quote!(Some(crate::model::value::Value::from(#default))),
        None => quote!(None),
    };
    Ok(Expanded {
        declare: quote! {
            fields.push(crate::model::schema::Field::new(#key, <#ty as crate::model::schema::Input>::ty(), #doc) #(#calls)*);
        },
        read: quote!(#name: given.field(#key, #default)),
        key: quote! {
            #[doc = #constant_doc]
            pub const #constant: &'static str = #key;
        },
    })
}

/// Each `name` or `name = value` inside the attributes called `attribute`.
fn options(attributes: &[Attribute], attribute: &str) -> syn::Result<Vec<(Ident, Option<Expr>)>> {
    let mut options = Vec::new();
    for found in attributes.iter().filter(|each| each.path().is_ident(attribute)) {
        found.parse_nested_meta(|option| {
            let value = if option.input.peek(syn::Token![=]) { Some(option.value()?.parse()?) } else { None };
            options.push((option.path.require_ident()?.clone(), value));
            Ok(())
        })?;
    }
    Ok(options)
}

fn value_of<'a>(options: &'a [(Ident, Option<Expr>)], name: &str) -> Option<&'a Expr> {
    options.iter().find(|(option, _)| option == name)?.1.as_ref()
}

/// The start of a doc comment, which users read. Later paragraphs are for developers.
fn first_paragraph(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().trim().to_string()),
            _ => None,
        },
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
