// Prints what node-postgres sees. test_node.py holds the right answers.
import pg from "pg";
import Cursor from "pg-cursor";

const [connectionString, only] = process.argv.slice(2);

const rows = async (client, text, values, name) =>
  (await client.query({ text, values, name, rowMode: "array" })).rows;

const checks = {
  login: (client) => rows(client, "SELECT current_user"),
  tables: (client) =>
    rows(
      client,
      `SELECT table_name, table_type FROM information_schema.tables
       WHERE table_schema = current_schema() AND table_catalog = current_database() ORDER BY 1`,
    ),
  columns: (client) =>
    rows(
      client,
      `SELECT column_name, udt_name FROM information_schema.columns
       WHERE table_name = $1 ORDER BY ordinal_position`,
      ["people.csv"],
    ),
  parameters: (client) =>
    rows(client, "SELECT * FROM orders WHERE customer = $1 AND id = ANY($2) AND placed > $3", [
      "山田太郎",
      [1, 2],
      new Date("2024-01-01T00:30:00Z"),
    ]),
  named: async (client) => {
    const text = "SELECT id FROM orders WHERE amount = $1";
    return [await rows(client, text, [20.5], "id"), await rows(client, text, [20.504], "id")];
  },
  arrays: (client) => rows(client, "SELECT $1::text[]", [["", "NULL", null, "日本"]]),
  json: (client) => rows(client, "SELECT $1::json", [{ 名前: [1, null] }]),
  statements: async (client) =>
    (await client.query("BEGIN; SELECT 1; COMMIT")).map((result) => result.command),
  cursor: async (client) => {
    const cursor = client.query(new Cursor("SELECT id FROM orders WHERE id > $1 ORDER BY id", [0]));
    const ids = [];
    for (let page; (page = await cursor.read(40)).length > 0; ) {
      ids.push(...page.map((row) => row.id));
    }
    await cursor.close();
    return ids;
  },
  failure: async (client) => [
    await rows(client, "SELECT $1::integer", ["x"]).catch((error) => error.code),
    await rows(client, "SELECT 1"),
  ],
};

for (const [name, check] of Object.entries(checks)) {
  if (only && only !== name) continue;
  const client = new pg.Client({ connectionString });
  const outcome = await client.connect().then(() => check(client)).catch(String);
  await client.end();
  console.log(`${name}: ${JSON.stringify(outcome)}`);
}
