// Usage: node node_q.js PORT RECORD_DIRECTORY
"use strict";
const assert = require("assert");
const fs = require("fs");
const {promisify} = require("util");
const nodeq = require("node-q");

function readRecord(path)
{
    const [names, ...rows] =
        fs.readFileSync(path, "utf8").trim().split("\n").map((l) => l.split(","));
    return rows.map((row) => Object.fromEntries(names.map((name, i) => [name, row[i]])));
}

async function main(port, record)
{
    const connection =
        await promisify(nodeq.connect)({host : "127.0.0.1", port, user : "node", password : ""});
    const q = promisify(connection.k.bind(connection));
    const sent = readRecord(`${record}/trade.csv`);

    const rows = await q("select from trade where date=2026.07.13");
    assert.deepStrictEqual(
        rows.map((row) => [row.sym, row.ex, row.price, row.size, row.seq]),
        sent.map((row) => [row.sym, row.ex, +row.price, +row.size, +row.seq]),
    );

    const lastPrice = "{exec last price from trade where date=2026.07.13, sym=x}";
    const last = sent.filter((row) => row.sym === "BRK.B").pop();
    assert.strictEqual(await q(lastPrice, nodeq.symbol("BRK.B")), +last.price);

    assert((await q("tables[]")).includes("bbo"));
    await assert.rejects(q("select prise from trade"), /prise.*price/);
    await promisify(connection.ks.bind(connection))("kept:42");
    assert.strictEqual(await q("kept"), 42);
    connection.close();
    console.log(`node-q: ${rows.length} trades match the record`);
}

main(+process.argv[2], process.argv[3]).catch((error) => {
    console.error(error);
    process.exit(1);
});
