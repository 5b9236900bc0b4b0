// npm install && npx buf generate ../../protos && node search.js http://localhost:7400 DATABASE SEQUENCE
import { createClient } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { GatewayService, QueryStatus } from "./generated/plmsearch/v1/gateway_pb.js";

const [baseUrl, database, sequence] = process.argv.slice(2);
const client = createClient(GatewayService, createGrpcTransport({ baseUrl }));

for await (const { block } of client.search({ database, queries: [{ header: "query", sequence }], evalue: 0.01 })) {
  for (const hit of block.hits) {
    // A hit has the scores of its best alignment, and lists any others.
    for (const { evalue } of [hit, ...hit.furtherHsps]) console.log(`${hit.header}\t${evalue}`);
  }
  if (block.status === QueryStatus.COMPLETE) console.error(`query ${block.ordinal} is complete`);
}
