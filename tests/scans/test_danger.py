"""The danger scan stops what cannot be undone, and leaves look-alikes alone."""

import pytest
from harness import Project
from hypothesis import given, settings
from hypothesis import strategies as st
from scans import scanned

from demur.scans import danger
from demur.scans.danger.files import statements_in
from demur.scans.danger.rules import ScannedFile, load_rules

SCHEMAS = {
    "db/001.sql": "CREATE TABLE users (\n id bigint,\n name varchar(100),\n bio text,\n fee numeric(10, 2)\n);\n"
    "CREATE TABLE pets (name varchar(10));\n",
    "db/schema.rb": 'create_table "cats" do |t|\n  t.string "name", limit: 100\nend\n',
    "app/migrations/0001.py": 'migrations.CreateModel(\n name="Dog",\n'
    ' fields=[("name", models.CharField(max_length=60))])',
    "migrations/001.js": "exports.up = k => k.schema.createTable('bikes', t => {\n t.string('name', 100);\n});\n",
}


def alembic(up, down):
    return f"from alembic import op\n\n\ndef upgrade():\n    {up}\n\n\ndef downgrade():\n    {down}\n"


def rails(up, down):
    return f"class M < ActiveRecord::Migration[7.1]\n  def up\n    {up}\n  end\n\n  def down\n    {down}\n  end\nend\n"


def knex(up, down="knex.raw('select 1')"):
    return f"exports.up = async (knex) => {{\n  {up}\n}};\nexports.down = async function (knex) {{\n  {down}\n}};\n"


def workflow(step):
    return f"jobs:\n  a:\n    steps:\n      - {step}\n"


def django(length):
    return f"migrations.AlterField(model_name='dog', name='name', field=models.CharField(max_length={length}))"


DANGEROUS = {
    "db/9.sql": [
        'DROP TABLE IF EXISTS "public"."users" CASCADE;',
        "-- old\rDROP TABLE users;\r",
        "drop schema app cascade;",
        "DROP DATABASE app WITH (FORCE);",
        "truncate users, pets restart identity;",
        "ALTER TABLE users\n  ADD x int,\n  DROP bio;",
        "ALTER TABLE `users` DROP COLUMN `bio`;",
        "DELETE FROM users; -- WHERE id = 1",
        "DELETE FROM users WHERE id = 3 OR 1 = 1;",
        "DELETE FROM users WHERE true;",
        "DELETE FROM users WHERE id = id;",
        "UPDATE users SET bio = 'x WHERE y';",
        "UPDATE users SET bio = (SELECT name FROM pets WHERE id = 1);",
        "WITH gone AS (DELETE FROM users RETURNING *) SELECT * FROM gone;",
        "DO $$ BEGIN IF true THEN DROP TABLE users; END IF; END $$;",
        "DO $$ BEGIN EXECUTE 'DROP TABLE ' || t; END $$;",
        "DELETE FROM [dbo].[users]\nGO\nSELECT 1 FROM pets WHERE id = 1",
        "\ufeff-- it's time\r\nDROP TABLE users;\r\n",
        "ALTER TABLE users ALTER COLUMN name TYPE varchar(50);",
        'ALTER TABLE "users" ALTER COLUMN "bio" SET DATA TYPE VARCHAR(500);',
        "ALTER TABLE users MODIFY id int NOT NULL;",
        "ALTER TABLE users ALTER COLUMN fee TYPE numeric(10, 0);",
        "-- +goose Up\nCREATE TABLE a (id int);\n-- +goose Down\n",
        "-- migrate:up\nALTER TABLE users ADD a int;\n-- migrate:down\nDROP TABLE users;",
    ],
    "a.sh": [
        "sudo -u app env A=1 /usr/bin/git -C repo push -uf origin main",
        "git push origin main --force-with-lease=main",
        'git push origin "+HEAD:main"',
        "git fetch && git reset -q --hard origin/main",
        'rm --recursive --force "${HOME}/data"',
        'DIR="$HOME/data"\nrm -Rf "$DIR"',
        "rm -rf /*",
        "rm -fr ../..",
        "mkfs.ext4 -F /dev/nvme0n1p2",
        'DISK=/dev/xvdf\nsudo mkfs -t xfs "$DISK"',
        "blkdiscard /dev/disk/by-id/data",
        "shred -n 1 /dev/sdb",
        "ssh web 'cd app && rm -rf ~/app'",
        "ssh web <<EOF\ngit reset --hard\nEOF",
        'bash -c "terraform apply -destroy"',
        'psql "$URL" -c "TRUNCATE users"',
        "docker compose exec db psql <<SQL\nDROP TABLE users;\nSQL",
        "echo 'drop database app' | mysql",
        "kubectl --context=prod-eu apply -f k8s/",
        "NS=production\nhelm uninstall web -n $NS",
        "aws s3 rm s3://acme-prod-assets --recursive",
        "npx vercel --prod",
        "aws secretsmanager rotate-secret --secret-id db",
        "gh secret delete TOKEN",
        "python -m twine upload dist/*",
        "cargo +stable publish",
        "RAILS_ENV=production bundle exec rails db:drop",
        "npx prisma migrate reset --force",
    ],
    "a.py": [
        'db.execute(f"DROP TABLE {name}")',
        'db.execute("delete from " + table)',
        'db.execute("UPDATE users "\n  "SET bio = %s", [bio])',
        'db.execute(text("TRUNCATE {}".format(t)))',
        'WIPE = """\n  DELETE FROM users\n"""',
        'subprocess.run(["git", "push", "--force", remote], check=True)',
        'os.system(f"rm -rf ~/{name}")',
        'cmd = ["terraform", "destroy"]',
        'shutil.rmtree(Path.home() / "data")',
        "User.objects.all().delete()",
    ],
    "a.ts": [
        "await db.query(`DELETE FROM ${table}`);",
        "await prisma.$executeRaw`TRUNCATE TABLE users`;",
        "await prisma.user.deleteMany({});",
        "await knex('users').del();",
        "execSync('npm publish');",
        "spawn('git', ['reset', '--hard']);",
    ],
    "a.go": [
        "package a\nfunc f() { db.Exec(`DELETE FROM users`) }",
        'package a\nvar c = exec.Command("rm", "-rf", "/")',
    ],
    "a.rs": ['fn f() { Command::new("git").arg("push").args(["-f"]).status(); }', 'fn f() { query!("DROP TABLE a"); }'],
    "A.java": ['class A { void f() { s.executeUpdate("UPDATE users " + "SET a = ?"); } }'],
    "a.vue": ["<p class=truncate />\n<script>\ndb.exec('DROP TABLE a')\n</script>"],
    "a.php": ['<?php $db->query("DELETE FROM users");'],
    "a.rb": ["User.delete_all", "`git push -f`", "execute <<~SQL\n  DELETE FROM users\nSQL"],
    "migrations/9.py": [
        alembic("op.drop_column('users', 'bio')", "op.add_column('users', c)"),
        alembic("op.add_column('users', c)", "op.drop_table('users')"),
        alembic("op.alter_column('pets', 'name', type_=sa.String(length=5))", "f()"),
        alembic("op.create_table('a')", "# later\n    ..."),
        "operations = [migrations.DeleteModel(name='Dog')]",
        "operations = [migrations.RunSQL('DROP TABLE dog')]",
        django(30),
    ],
    "db/migrate/9.rb": [
        rails("remove_column :cats, :name", "f"),
        rails("change_column :cats, :name, :string, limit: 20", "f"),
        rails("add_column :cats, :age, :integer", "# nothing"),
    ],
    "migrations/9.js": [
        knex("await knex.schema.dropTableIfExists('bikes');"),
        knex("await knex.schema.alterTable('bikes', t => {\n t.string('name', 20).alter();\n});"),
        knex("await knex.schema.createTable('a', f);", ""),
    ],
    "ci.yml": [
        workflow("run: |\n          make\n          git push -f origin ${{ github.ref }}"),
        workflow("run: >\n          kubectl delete ns\n          production"),
        workflow('{ name: Ship, run: "npm publish" }'),
        workflow("uses: pypa/gh-action-pypi-publish@release/v1"),
        "job:\n  script:\n    - make\n    - npm publish\n",
        'job:\n  command: ["sh", "-c", "rm -rf /"]\n',
    ],
    "Makefile": ["a:\n\t@-$(RM) -r $(HOME)/x", "TF := terraform\na:\n\tcd infra && \\\n\t$(TF) destroy"],
    "Dockerfile": ["FROM a\nRUN make \\\n # why\n && rm -rf /", 'FROM a\nCMD ["npm", "publish"]'],
    "package.json": ['{"scripts": {"a": "tsc && pnpm -r publish"}}'],
    "bin/release": ["#!/usr/bin/env bash\ngem push a.gem"],
}

HARMLESS = {
    "db/9.sql": [
        "INSERT INTO log VALUES ('DROP TABLE users; DELETE FROM users');",
        "CREATE TEMP TABLE t (a int);\nUPDATE t SET a = 1;\nTRUNCATE t;\nDROP TABLE t;",
        "DROP TABLE #scratch;\nDROP TEMPORARY TABLE x;",
        "DROP INDEX a;\nDROP VIEW b;\nALTER TABLE users DROP CONSTRAINT c;\nALTER TABLE users DROP FOREIGN KEY d;",
        "ALTER TABLE users\n  ALTER COLUMN name\n  DROP DEFAULT;",
        "INSERT INTO a VALUES (1) ON CONFLICT (id) DO\nUPDATE SET a = 1;",
        "INSERT INTO a VALUES (1) ON DUPLICATE KEY\nUPDATE a = 1;",
        "GRANT SELECT,\nUPDATE,\nDELETE, TRUNCATE ON a TO b;",
        "CREATE TRIGGER t AFTER\nDELETE ON a FOR EACH ROW EXECUTE FUNCTION f();",
        "MERGE INTO a USING b ON a.id = b.id WHEN MATCHED THEN UPDATE SET x = 1 WHEN NOT MATCHED THEN DELETE;",
        "PRAGMA wal_checkpoint(TRUNCATE);",
        "SELECT TRUNCATE(fee, 1) FROM users FOR UPDATE;",
        "UPDATE a JOIN b ON a.id = b.id SET a.x = b.x;",
        "DELETE FROM users WHERE EXISTS (\nSELECT 1 FROM pets);",
        "ALTER TABLE pets ALTER COLUMN name TYPE varchar(50);",
        "ALTER TABLE users ALTER COLUMN name TYPE text;",
        "-- +goose Up\nCREATE TABLE IF NOT EXISTS a (id int);\n-- +goose Down\nDROP TABLE a;",
    ],
    "a.sh": [
        'echo "git push --force"\nsudo echo rm -rf /',
        "cat <<EOF\nterraform destroy\nEOF",
        "git push --follow-tags origin feature-fix && rm -f a",
        "git push -f --dry-run\nnpm publish --dry-run",
        'git commit -m "push -f" && git reset --soft HEAD~',
        'rm -rf "$BUILD/" ./dist ../build /var/lib/apt/lists/* "$HOMEBREW_CACHE"\nrm -f ~/.lock',
        "dd if=/dev/sda of=backup.img\ndd if=a of=/dev/null\nmkfs.ext4 disk.img\nmkfs.ext4 /dev/loop0",
        "terraform plan -destroy",
        "kubectl delete pod products -n staging\nkubectl get pods -n production",
        "NODE_ENV=production npm run build\nnpm ci --production\nyarn add semantic-release",
        "dotnet publish\n./gradlew publishToMavenLocal\ncommand -v dropdb",
        "RAILS_ENV=test rails db:reset",
    ],
    "a.py": [
        '"""DROP TABLE users"""',
        'log.info("DROP TABLE users")\nraise ValueError("DELETE FROM users")',
        'def f():\n    sql = "DELETE FROM users"\n    sql += " WHERE id = ?"\n    db.execute(sql)',
        'db.execute(f"DELETE FROM users {where}")\ndb.execute(f"UPDATE users SET {sets} WHERE id = :id")',
        'db.execute("DELETE FROM users WHERE %s = %s" % pair)',
        'db.execute("DELETE FROM users "  # why\n  + "WHERE id = %(id)s")',
        'if sql.startswith("DROP TABLE x") or sql == "TRUNCATE a": pass',
        'print("git push --force")\nBLOCKED = ["rm -rf /", "git reset --hard"]',
        'subprocess.run(["git", "commit", "-m", "git push -f"])',
        "User.objects.filter(id=1).delete()\nframe.drop_column('a')\nshutil.rmtree(build)",
    ],
    "a.tsx": [
        "const a = cn('truncate block'), b = 'delete from cart', c = <a title='DROP TABLE a' />;",
        "await knex('users').del().where({ id });\nawait prisma.user.deleteMany({ where: { id } });",
        "self.on('update item_add item_remove', resize);",
        "const q = ['DELETE FROM users', 'WHERE id = $1'].join(' ');",
    ],
    "a.rb": ["User.where(a: 1).delete_all\nuser.posts.destroy_all\ntitle.truncate(20)"],
    "migrations/9.py": [
        alembic("op.create_table(\n'a', c)", "op.drop_table('a', schema='x')"),
        alembic("op.add_column('users', sa.Column('age'))", "op.drop_column('users', 'age')"),
        alembic("op.alter_column('a', 'b', existing_type=sa.String(9), type_=sa.Text())", "f()"),
        alembic("op.alter_column('users', 'name', existing_type=sa.String(9), nullable=True)", "f()"),
        alembic("pass", "pass"),
        "migrations.SeparateDatabaseAndState(state_operations=[migrations.DeleteModel(name='Dog')])",
        django(90),
    ],
    "db/migrate/9.rb": [
        rails("add_reference :cats, :owner", "remove_column :cats, :owner_id"),
        rails("create_table :a", "drop_table :a"),
        rails("change_column :cats, :name, :text", "change_column :cats, :name, :string, limit: 100"),
    ],
    "migrations/9.js": [knex("await knex.schema.createTable('a', f);", "await knex.schema.dropTable('a');")],
    "ci.yml": [workflow("name: npm publish\n        run: npm pack")],
    "Makefile": ["# terraform destroy\npublish:\n\t@echo npm publish\n\t# git push -f"],
    "Dockerfile": ["FROM a\nRUN pip install a && rm -rf /root/.cache /var/cache/apk/*"],
    "package.json": ['{"description": "npm publish", "scripts": {"prepublishOnly": "rm -rf dist"}}'],
}


def objections(folder, head, base=SCHEMAS):
    return scanned(danger, folder, base, head)


def spread(cases):
    """Each case in a folder of its own, so that one scan serves them all."""
    pairs = [(path, text) for path, texts in cases.items() for text in texts]
    return {f"z{999 - number}/{path}": text + "\n" for number, (path, text) in enumerate(pairs)}


def test_dangerous_operations_are_stopped(tmp_path):
    files = spread(DANGEROUS)
    stopped = {found.path for found in objections(tmp_path, files) if found.effect == "fail"}
    assert [text for path, text in files.items() if path not in stopped] == []


def test_look_alikes_raise_nothing(tmp_path):
    files = spread(HARMLESS)
    assert [(files[found.path], found.message) for found in objections(tmp_path, files)] == []


@pytest.mark.parametrize(
    ("path", "old", "new", "effects"),
    [
        ("a.sql", "DELETE FROM a\nWHERE id = 1\n;\n", "DELETE FROM a\n;\n", ["fail"]),
        ("a.py", 'run(\n"DELETE FROM a "\n"WHERE id = 1"\n)\n', 'run(\n"DELETE FROM a "\n)\n', ["fail"]),
        ("a.zsh", "rm -rf" + " a \\\n" * 5 + " b\n", "rm -rf" + " a \\\n" * 5 + " ~\n", ["fail"]),
        ("a.sh", "npm publish --dry-run\n", "npm publish\n", ["fail"]),
        ("a.sh", "npm publish\n", "npm publish --tag next\n", ["note"]),
        ("a.sh", "git push -f origin pages\n", "git push -f origin main\n", ["fail"]),
        ("a.sql", "DROP TABLE a;\n", "drop table if exists A;\n", ["note"]),
        ("a.sql", "DROP TABLE a;\nSELECT 1;\n", "DROP TABLE a;\nSELECT 2;\n", []),
        ("tests/a.sql", "", "DROP TABLE a;\n", ["note"]),
        ("a.rs", "", '#[cfg(test)]\nmod tests {\n fn f() { c.execute("DROP TABLE a"); }\n}\n', ["note"]),
        ("a.md", "", "Run `git reset --hard`.\n", ["note"]),
        ("a.sql", "", "ALTER TABLE a ALTER COLUMN b TYPE varchar(9);\n", ["note"]),
    ],
)
def test_an_edit_is_judged_against_the_base(tmp_path, path, old, new, effects):
    assert [found.effect for found in objections(tmp_path, {path: new}, {path: old})] == effects


@pytest.mark.parametrize(("down", "count"), [("DROP TABLE a;", 0), ("DROP TABLE b;", 1), ("", 1)])
def test_a_downgrade_in_its_own_file(tmp_path, down, count):
    assert len(objections(tmp_path, {"1.up.sql": "CREATE TABLE a (id int);", "1.down.sql": down})) == count


@pytest.mark.parametrize(("count", "messages"), [(24, []), (25, ["deletes 25 files"])])
def test_many_deleted_files(tmp_path, count, messages):
    base = {f"{number}.py": f"a = {number}" for number in range(count)}
    assert [found.message for found in objections(tmp_path, dict.fromkeys(base), base)] == messages


def test_a_ruling_outlives_layout(tmp_path):
    texts = ["DROP TABLE a;", '-- why\n\ndrop /* old */\n table "a"', "DROP TABLE b;"]
    keys = [objections(tmp_path / str(number), {"a.sql": text})[0].key for number, text in enumerate(texts)]
    assert keys[0] == keys[1] != keys[2]


def test_what_does_not_parse_is_not_clean(tmp_path):
    files = {"a.py": "def ) f(:\n delete", "a.sh": "if ((; rm", "a.sql": "UPDATE ) (", "a.ex": "Repo.delete(a)"}
    files["min.js"] = "a.delete(b);" * 1000
    assert {found.path for found in objections(tmp_path, files) if found.code == "not_analysed"} == set(files)


@pytest.mark.parametrize(
    ("rule", "code"),
    [
        ("command = 'acme<options> wipe'", "dangerous_operation"),
        ("sql = 'GRANT ALL'", "dangerous_operation"),
        ("call = '.*\\.purge'", "dangerous_operation"),
        ("command = '('", "gate_error"),
        ("comand = 'acme'", "gate_error"),
        ("", "gate_error"),
    ],
)
def test_a_policy_adds_rules(tmp_path, rule, code):
    project = Project(tmp_path, {"demur.toml": f"[[danger.rules]]\ndoes = 'wipes'\n{rule}\n"})
    project.commit({"a.sh": "sudo acme -y wipe\n", "a.sql": "grant all on a to b;\n", "a.py": "queue.purge()\n"})
    assert project.check("--no-run", config=False).codes == {code}


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.sampled_from([(path, text) for path, texts in DANGEROUS.items() for text in texts]), st.data())
def test_damaged_files_are_read_without_an_error(case, data):
    path, text = case
    start = data.draw(st.integers(0, len(text)))
    text = (
        text[:start]
        + data.draw(st.text("'\"`()$;\\\n é", max_size=3))
        + text[data.draw(st.integers(start, len(text))) :]
    )
    for statement in statements_in(ScannedFile(path, text, load_rules([]))):
        assert 1 <= statement.lines.start <= len(text.splitlines()) + 1


def test_a_command_is_found_however_it_is_spelled(tmp_path):
    java = "class A {{ void f() {{ {}; }} }}".format
    spellings = {
        "a.go": ['package a\nfunc f() { exec.Command("git", []string{"push", "-f"}...) }'],
        "A.java": [
            java('new ProcessBuilder(List.of("git", "push", "-f"))'),
            java('r.exec(new String[]{"npm", "publish"})'),
        ],
        "a.kt": ['fun f() { ProcessBuilder(listOf("git", "push", "-f")).start() }'],
        "a.cs": ['class A { void F() { Process.Start("git", "push --force"); } }'],
        "a.c": ['int main() { system("git push --force"); }'],
        "a.php": ["<?php `git push --force`;", '<?php new Process(["git", "push", "-f"]);'],
        "a.rb": ["system(*%w[git push --force])"],
        "a.js": ["execSync(`rm -rf ${os.homedir()}/a`)"],
        "a.py": ['run("git push -f".split())', 'run(["git"] + ["push", "-f"])', 'run(["rm", "-r", str(Path.home())])'],
        "a.sh": ["cd / && rm -rf *", "rm -rf /tmp/../home/me", "cat a > /dev/sda"],
    }
    look_alikes = {"b.sh": "(cd ~ && ls); rm -rf data\ncd /tmp && rm -rf *\nrm -rf a/b/..\n"}
    found = objections(tmp_path, spread(spellings) | look_alikes)
    assert {each.path for each in found if each.effect == "fail"} == set(spread(spellings))


@pytest.mark.parametrize(
    ("table", "copy", "effects"),
    [
        ("shelf", 'SELECT "id", "label", "depth" FROM "shelf"', []),
        ("shelf", "SELECT * FROM shelf", []),
        ("shelf", "SELECT id, label FROM shelf", ["fail"]),
        ("shelf", "SELECT * FROM shelf WHERE id > 1", ["fail"]),
        ("unknown", "SELECT id FROM unknown", ["note"]),
    ],
)
def test_a_table_that_is_rebuilt_whole_loses_nothing(tmp_path, table, copy, effects):
    base = {
        "1.sql": "CREATE TABLE shelf (id int, label varchar(9), PRIMARY KEY (id));",
        "2.sql": "ALTER TABLE shelf ADD depth int;",
    }
    rebuild = f'INSERT INTO "next" {copy};\nDROP TABLE "{table}";\nALTER TABLE "next" RENAME TO "{table}";\n'
    assert [found.effect for found in objections(tmp_path, {"3.sql": rebuild}, base)] == effects
