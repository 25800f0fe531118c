//! The statements that turn one schema into another, or the reason why there are none that are safe.

use std::collections::BTreeMap;

use sqlparser::ast::{ColumnDef, ColumnOption, CreateTable, Statement};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::types::Capacity;

pub fn between(old: &str, new: &str) -> Result<Vec<String>, String> {
    let old = parse(old).map_err(|error| format!("the old schema can't be read: {error}"))?;
    let new = parse(new).map_err(|error| format!("the new schema can't be read: {error}"))?;
    let (before, after) = (by_name(&old)?, by_name(&new)?);
    let mut statements = Vec::new();
    for (name, statement) in &before {
        match (statement, after.get(name)) {
            (_, Some(kept)) if kept == statement => {}
            (Statement::CreateTable(_), Some(_)) => {}
            (Statement::CreateTable(_), None) => return Err(format!("dropping the {name} would lose its rows")),
            (Statement::CreateIndex(index), _) if index.name.is_some() => statements.push(format!("DROP {name}")),
            _ => return Err(format!("undoing `{statement}` is not understood")),
        }
    }
    // The file's own order has each thing after those that it needs.
    for statement in &new {
        match (before.get(&name_of(statement)), statement) {
            (Some(old), _) if *old == statement => {}
            (Some(Statement::CreateTable(old)), Statement::CreateTable(new)) => statements.extend(alter(old, new)?),
            (_, Statement::CreateTable(table)) if table.query.is_none() && !table.temporary => {
                statements.push(statement.to_string());
            }
            (_, Statement::CreateIndex(index)) if !index.concurrently => statements.push(statement.to_string()),
            _ => return Err(format!("adding `{statement}` is not understood")),
        }
    }
    Ok(statements)
}

fn parse(text: &str) -> Result<Vec<Statement>, Box<dyn std::error::Error>> {
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, text).tokenize_with_location()?;
    // The server folds a word that isn't quoted to lower case.
    for each in &mut tokens {
        if let Token::Word(word) = &mut each.token
            && word.quote_style.is_none()
        {
            word.value.make_ascii_lowercase();
        }
    }
    Ok(Parser::new(&PostgreSqlDialect {}).with_tokens_with_locations(tokens).parse_statements()?)
}

/// What a statement makes, such as `table users`. One that names nothing stands for itself.
fn name_of(statement: &Statement) -> String {
    match statement {
        Statement::CreateTable(table) => format!("table {}", table.name),
        Statement::CreateIndex(index) => match (&index.name, &index.table_name.0[..]) {
            (Some(name), [.., schema, _]) => format!("INDEX {schema}.{name}"),
            (Some(name), _) => format!("INDEX {name}"),
            (None, _) => statement.to_string(),
        },
        other => other.to_string(),
    }
}

fn by_name(statements: &[Statement]) -> Result<BTreeMap<String, &Statement>, String> {
    let mut named = BTreeMap::new();
    for statement in statements {
        if named.insert(name_of(statement), statement).is_some_and(|other| other != statement) {
            return Err(format!("the {} is made twice", name_of(statement)));
        }
    }
    Ok(named)
}

fn alter(old: &CreateTable, new: &CreateTable) -> Result<Vec<String>, String> {
    let table = &new.name;
    if let Some(lost) = old.columns.iter().find(|old| !new.columns.iter().any(|new| new.name == old.name)) {
        return Err(format!("dropping or renaming the column {table}.{} would lose its data", lost.name));
    }
    let rest = |table: &CreateTable| CreateTable { columns: Vec::new(), if_not_exists: false, ..table.clone() };
    if rest(old) != rest(new) {
        return Err(format!("a change to the constraints or the options of {table} is not understood"));
    }
    let mut clauses = Vec::new();
    for (position, column) in new.columns.iter().enumerate() {
        let described = |reason: String| format!("{table}.{}: {reason}", column.name);
        match old.columns.get(position) {
            Some(old) if old.name == column.name => clauses.extend(widen(old, column).map_err(described)?),
            Some(_) => return Err(described("columns can't move, and a new one goes at the end".into())),
            None if needs_a_value(column) => {
                return Err(described("the rows have no value for it. Give it a DEFAULT".into()));
            }
            None => clauses.push(format!("ADD COLUMN {column}")),
        }
    }
    Ok(clauses.iter().map(|clause| format!("ALTER TABLE {table} {clause}")).collect())
}

fn widen(old: &ColumnDef, new: &ColumnDef) -> Result<Vec<String>, String> {
    let ColumnDef { name, data_type, options } = new;
    let (had, has) = (Capacity::of(&old.data_type), Capacity::of(data_type));
    if old.options != *options {
        return Err("a change to its default or its constraints is not understood".into());
    } else if had == has {
        return Ok(Vec::new());
    } else if !has.holds(&had) {
        return Err(format!("going from {} to {data_type} could lose data", old.data_type));
    }
    // A default would keep the old type.
    let defaults = options.iter().filter_map(|each| match &each.option {
        ColumnOption::Default(value) => Some(format!("ALTER COLUMN {name} SET DEFAULT {value}")),
        _ => None,
    });
    Ok([format!("ALTER COLUMN {name} TYPE {data_type}")].into_iter().chain(defaults).collect())
}

/// Whether a column can't be null, and nothing fills it in.
fn needs_a_value(column: &ColumnDef) -> bool {
    let has = |test: fn(&ColumnOption) -> bool| column.options.iter().any(|each| test(&each.option));
    has(|option| matches!(option, ColumnOption::NotNull | ColumnOption::PrimaryKey(_)))
        && !has(|option| matches!(option, ColumnOption::Default(_) | ColumnOption::Generated { .. }))
        && !column.data_type.to_string().ends_with("serial")
}
