//! The `sql-schema` example, in the PostgreSQL package, against the real server.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;
use wasmcmd_tests::postgres::Postgres;
use wasmcmd_tests::{Project, guest, repo};

use crate::packages::examples::with_postgres_package;
use crate::secret_env;

/// Each type holds every value of those before it in its row.
const TYPES: [[&str; 3]; 3] = [
    ["smallint", "INT", "bigint"],
    ["varchar(5)", "character varying(40)", "text"],
    ["numeric(4,1)", "decimal(9, 3)", "numeric"],
];
const OPTIONS: [&str; 4] = ["", "DEFAULT '7'", "NOT NULL DEFAULT '1'", "UNIQUE"];
const CATALOGUE: &str = "SELECT concat_ws(' ', attrelid::regclass, attnum, attname, format_type(atttypid, atttypmod), \
    attnotnull, pg_get_expr(adbin, adrelid)) FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) \
    WHERE attrelid::regclass::text ~ '^t[0-9]+$' AND attnum > 0 \
    UNION ALL SELECT indexdef FROM pg_indexes WHERE tablename ~ '^t[0-9]' \
    UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conname ~ '^t[0-9]' ORDER BY 1";

#[derive(Clone, Default)]
struct Table {
    /// Each one's row and column in [`TYPES`], and its options.
    columns: Vec<(usize, usize, &'static str)>,
    indexed: std::collections::BTreeSet<usize>,
}

fn spell(tables: &[Table]) -> String {
    let mut text = String::new();
    for (number, Table { columns, indexed }) in tables.iter().enumerate() {
        let column = |(at, (family, width, options)): (usize, &(usize, usize, &str))| {
            format!(",\n  \"Column {at}\" {} {options}", TYPES[*family][*width])
        };
        let parent = if number > 0 { " REFERENCES t0" } else { "" };
        let columns: String = columns.iter().enumerate().map(column).collect();
        text += &format!(
            "-- A table; it's number {number}\nCREATE TABLE t{number} (id int PRIMARY KEY{parent}{columns});\n"
        );
        text.extend(indexed.iter().map(|at| format!("CREATE INDEX t{number}_{at} ON t{number} (\"Column {at}\");\n")));
    }
    text
}

/// Makes one edit, and returns whether it would lose data.
fn edit(tables: &mut Vec<Table>, random: &mut TestRng) -> bool {
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let chosen = below(tables.len());
    let table = &mut tables[chosen];
    let at = below(table.columns.len().max(1));
    match (below(9), table.columns.get_mut(at)) {
        (0, _) => tables.push(Table::default()),
        (1 | 2, Some((_, width, _))) if *width < 2 => *width += 1,
        (3, Some(_)) => _ = table.indexed.insert(at) || table.indexed.remove(&at),
        (4, Some((_, width, _))) if *width > 0 => {
            *width -= 1;
            return true;
        }
        (5, Some(_)) => {
            table.columns.pop();
            table.indexed.remove(&table.columns.len());
            return true;
        }
        _ => table.columns.push((below(3), below(2), OPTIONS[below(4)])),
    }
    false
}

#[test]
fn after_each_edit_the_catalogue_is_that_of_a_fresh_load_and_the_rows_stay() {
    let (server, project) = (Postgres::start(), with_postgres_package());
    let config = json!({"port": server.port, "password": secret_env("PGPASSWORD")});
    let schema = json!({"type": "pg:Schema", "properties": {"database": "postgres"}});
    let file = json!({"packages": {"pg": {"source": "./pg", "config": config}}, "resources": {"schema": schema}});
    project.write("wasmcmd.yaml", file.to_string());
    server.sql("postgres", "CREATE DATABASE fresh").ok();
    let mut tables = vec![Table { columns: vec![(1, 0, "")], ..Table::default() }];
    project.write("schema.sql", spell(&tables));
    project.wasmcmd("apply").ok();
    server.sql("postgres", "INSERT INTO t0 VALUES (1, 'one'), (2, 'two')").ok();

    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut refusals = 0;
    for _ in 0..24 {
        let mut edited = tables.clone();
        let loses_data = edit(&mut edited, &mut random) || {
            edited.last_mut().unwrap().columns.push((0, 0, ""));
            false
        };
        project.write("schema.sql", spell(&edited));
        if loses_data {
            project.wasmcmd("apply").fails(" lose ");
            refusals += 1;
        } else {
            project.wasmcmd("apply").ok().says("1 to update");
            tables = edited;
        }
        server.sql("fresh", &format!("DROP SCHEMA public CASCADE; CREATE SCHEMA public; {}", spell(&tables))).ok();
        assert_eq!(server.sql("postgres", CATALOGUE).ok().stdout, server.sql("fresh", CATALOGUE).ok().stdout);
        assert_eq!(server.sql("postgres", "SELECT id, \"Column 0\" FROM t0 ORDER BY id").stdout, "1|one\n2|two\n");
    }
    assert!(refusals > 1 && tables.len() > 1, "{refusals}");
}

#[test]
fn it_passes_its_own_cases() {
    let cases = repo("guest-examples/rust/sql-schema");
    Project::default().wasmcmd(&format!("plugin test {} --plugin {}", cases.display(), guest("rust-sql-schema"))).ok();
}
