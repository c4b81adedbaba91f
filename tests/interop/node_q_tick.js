// The sample clients of the kdb+tick manual (last price, VWAP, and trades with the current quote),
// which must agree with the plant's own queries. Usage: node node_q_tick.js PORT
// COMMAND_THAT_ENDS_THE_DAY
"use strict";
const assert = require("assert");
const {exec} = require("child_process");
const {once} = require("events");
const {promisify} = require("util");
const nodeq = require("node-q");

const SYMBOLS = [ "IBM.N", "MSFT.O", "A.RATHER.LONG.ONE" ];

async function connect(port)
{
    const connection =
        await promisify(nodeq.connect)({host : "127.0.0.1", port, user : "node", password : ""});
    return [
        connection, promisify(connection.k.bind(connection)),
        promisify(connection.ks.bind(connection))
    ];
}

async function main(port, endTheDay)
{
    const [feed, ask, post] = await connect(port);
    const [subscriber, subscribe] = await connect(port);
    const last = {}, sums = {}, quotes = {}, joined = [];
    subscriber.on("upd", (table, rows) => {
        for (const row of rows) {
            if (table === "quote") {
                quotes[row.sym] = row.bid;
                continue;
            }
            const [value, size] = sums[row.sym] ?? [ 0, 0 ];
            sums[row.sym] = [ value + row.size * row.price, size + row.size ];
            last[row.sym] = row.price;
            joined.push([ row.sym, row.price, quotes[row.sym] ?? null ]);
        }
    });
    await subscribe(".u.sub[`trade`quote;`]");
    // node-q takes any pushed message but `upd` for the next reply.
    const ended = once(subscriber, `response:${subscriber.nextResponseNo}`);

    // A sync call between them gives each quote and trade a later time than the one before.
    for (let i = 0; i < 300; i++) {
        const sym = nodeq.symbols([ SYMBOLS[i % 3] ]);
        if (i % 5)
            await ask(".u.upd", nodeq.symbol("trade"),
                      [ sym, nodeq.floats([ 50 + i / 8 ]), nodeq.ints([ 1 + i ]) ]);
        else
            await ask(".u.upd", nodeq.symbol("quote"),
                      [ sym, nodeq.floats([ 49 + i / 8 ]), nodeq.floats([ 51 + i / 8 ]) ]);
    }
    await post(".u.upd", nodeq.symbol("trade"),
               [ nodeq.symbols(SYMBOLS), nodeq.floats([ 1, 2, 3 ]), nodeq.ints([ 4, 5, 6 ]) ]);
    await assert.rejects(
        ask(".u.upd", nodeq.symbol("trade"), [ nodeq.symbol("A"), "x", nodeq.int(1) ]), /price/);
    const summary = await ask("0!select last price, vwap:size wavg price by sym from trade");
    const asOf = await ask("aj[`sym`time;select from trade;select from quote]");
    await promisify(exec)(endTheDay);
    const [, end] = await ended;

    assert.deepStrictEqual(end, [ ".u.end", await ask(".u.d") ]);
    assert.strictEqual(summary.length, SYMBOLS.length);
    for (const {sym, price, vwap} of summary) {
        assert.strictEqual(last[sym], price);
        assert(Math.abs(sums[sym][0] / sums[sym][1] - vwap) < 1e-9);
    }
    assert.deepStrictEqual(joined, asOf.map((row) => [row.sym, row.price, row.bid]));
    feed.close();
    subscriber.close();
    console.log(`node-q: published and heard ${
        joined.length} trades and the day's end; the sample clients agree`);
}

main(Number(process.argv[2]), process.argv[3]).catch((error) => {
    console.error(error);
    process.exit(1);
});
