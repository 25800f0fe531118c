//! The packages in `guest-examples`, against a real PostgreSQL server and a real host.

use serde_json::json;
use wasmcmd_tests::postgres::Postgres;
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Run, guest, repo};

use crate::{secret_env, with};

pub fn with_postgres_package() -> Project {
    let mut project = Project::default();
    project
        .sh(&format!(
            "cp -r {} pg; cp {} pg/plugin.wasm; cp {} pg/sql-schema.wasm",
            repo("guest-examples/packages/postgres").display(),
            guest("rust-migrations"),
            guest("rust-sql-schema")
        ))
        .ok();
    project.set("PGPASSWORD", Postgres::PASSWORD);
    project
}

#[test]
fn the_postgres_package_passes_its_cases_and_leaves_nothing() {
    let (server, project) = (Postgres::start(), with_postgres_package());
    let run = project.wasmcmd(&format!("package test pg --config port={}", server.port)).ok();
    run.says("ok    Migrations: change 2")
        .says("ok    Schema: change 2")
        .says("ok    Database: import")
        .says("ok    Role: gone")
        .never_says("warning");
    let left = "SELECT rolname FROM pg_roles WHERE rolname LIKE 'test%' UNION SELECT datname FROM pg_database WHERE datname LIKE 'test%'";
    assert_eq!(server.sql("postgres", left).ok().stdout, "");
}

#[test]
fn roles_and_migrations_hold_up_in_use() {
    const ROLE: &str = "o'brien \"app\"";
    let (server, mut project) = (Postgres::start(), with_postgres_package());
    project.set("APP_PASSWORD", "hunter2-'app'");
    let file = json!({
        "packages": {"pg": {"source": "./pg", "config": {"port": server.port, "password": secret_env("PGPASSWORD")}}},
        "resources": {
            "a": {"type": "pg:Role", "properties": {"name": ROLE, "password": secret_env("APP_PASSWORD"), "connectionLimit": 5}},
            "b": {"type": "pg:Database", "properties": {"name": "shop", "owner": ROLE}},
            "c": {"type": "pg:Migrations", "properties": {"database": "shop"}},
        },
    });
    project.write("wasmcmd.yaml", file.to_string());
    // A migration runs while the passwords are in use, so it can list the processes for us.
    project.write("migrations/1.sql", "CREATE TABLE orders (id integer);\n\\! cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | grep -o 'psql --no-psqlrc\\|hunter2-[a-z'\"'\"']*' | sort -u >&2");
    project.wasmcmd("apply").ok().says("c | psql --no-psqlrc").never_says("c | [secret]");
    server.sql_as((ROLE, "hunter2-'app'"), "shop", "SELECT * FROM orders").ok();

    server.sql("postgres", "ALTER ROLE \"o'brien \"\"app\"\"\" SUPERUSER").ok();
    project.wasmcmd("refresh").ok().says("superuser has drifted: false -> true");

    server.sql("postgres", "ALTER ROLE \"o'brien \"\"app\"\"\" CONNECTION LIMIT 50").ok();
    project.wasmcmd("refresh").ok().says("connectionLimit has drifted: 5 -> 50");
    project.write("migrations/2.sql", "INSERT INTO orders VALUES (2);");
    project.write("migrations/3.sql", "INSERT INTO orders VALUES (3); mistake;");
    project.wasmcmd("apply").fails("syntax error");
    project.write("migrations/3.sql", "INSERT INTO orders VALUES (3);");
    project.write("migrations/2.sql", "INSERT INTO orders VALUES (22);");
    project.wasmcmd("apply").fails("2.sql has already run, and was edited");
    project.write("migrations/2.sql", "INSERT INTO orders VALUES (2);");
    project.wasmcmd("apply").ok();
    assert_eq!(server.sql("shop", "SELECT id FROM orders ORDER BY id").stdout, "2\n3\n");
    assert_eq!(server.sql("postgres", "SELECT count(*) FROM pg_roles WHERE rolsuper").stdout, "1\n");
    // A restore undoes the last migration.
    server.sql("shop", "DELETE FROM orders WHERE id = 3; DELETE FROM wasmcmd_migrations WHERE name = '3.sql'").ok();
    project.sh("wasmcmd refresh; wasmcmd apply").ok().says("applying 3.sql").never_says("applying 2.sql");
    project.sh("rm migrations/1.sql").ok();
    project.wasmcmd("plan").fails("refuse: 1.sql has already run, and was removed");

    server.sql("postgres", "ALTER ROLE postgres PASSWORD 'hunter2-rotated'").ok();
    project.set("PGPASSWORD", "hunter2-rotated");
    project.wasmcmd("refresh").ok().says("0 drifted");
    project.wasmcmd("destroy").ok();
    server.sql_as((ROLE, "hunter2-'app'"), "postgres", "SELECT 1").fails("authentication failed");
}

#[test]
#[ignore = "needs root: the package uses sudo, on a host whose /etc is a copy"]
fn the_linux_package_passes_its_cases() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let connection = with(&sshd.connection(), json!({"password": USER.password}));
    // Root's home is the real one, so the host's `sudo` is given another, which is in memory too.
    let prepare = "mkdir -p /etc/cron.d /run/root; sed -i 's,:/root:,:/run/root:,' /etc/passwd";
    project.apply(&json!({"type": "remote:Command", "connection": connection, "sudo": true, "create": prepare})).ok();
    let mut test = project.command("wasmcmd");
    test.args(["package", "test", "--config", &format!("connection={connection}")])
        .arg(repo("guest-examples/packages/linux"));
    let run = Run::of(&mut test).ok().never_says("warning");
    ["User", "File", "CronEntry"]
        .iter()
        .fold(run, |run, kind| run.says(&format!("ok    {kind}: import")).says(&format!("ok    {kind}: gone")));
}

#[test]
fn roles_need_no_plugin_to_be_built() {
    let (server, project) = (Postgres::start(), with_postgres_package());
    project.sh("rm pg/*.wasm").ok();
    let apply = |resource: serde_json::Value| {
        let package = json!({"source": "./pg", "config": {"port": server.port, "password": secret_env("PGPASSWORD")}});
        project.write("wasmcmd.yaml", json!({"packages": {"pg": package}, "resources": {"it": resource}}).to_string());
        project.wasmcmd("apply")
    };
    apply(json!({"type": "pg:Schema", "properties": {"database": "postgres"}}))
        .fails("needs the plugin sql-schema.wasm");
    apply(json!({"type": "pg:Role", "properties": {"name": "app"}})).ok();
}
