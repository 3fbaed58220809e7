// An SMSC made with npm's `smpp`: node smsc.js [CERTIFICATE KEY], where those two files ask for TLS.
// It prints its port, and then each part's text as UTF-8 in hex. It reports each part delivered,
// sends it back from the handset, and stops when its input closes.

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

// The package has no types, so these are the parts of it that are used here.
/**
 * @typedef {object} Pdu
 * @property {(fields?: object) => Pdu} response
 * @property {string} password
 * @property {number} interface_version
 * @property {number} data_coding
 * @property {string} source_addr
 * @property {string} destination_addr
 * @property {{message: string, udh?: Buffer[]}} short_message
 * @property {number} [sar_msg_ref_num]
 * @property {number} [sar_total_segments]
 * @property {number} [sar_segment_seqnum]
 *
 * @typedef {object} Session
 * @property {(event: string, listener: (pdu: Pdu) => void) => void} on
 * @property {(pdu: Pdu) => void} send
 * @property {(fields: object) => void} deliver_sm
 * @property {() => void} enquire_link
 */
/** @type {{createServer: (options: object, listener: (session: Session) => void) => import("node:net").Server}} */
const smpp = createRequire(import.meta.url)("smpp");

const BAD_PASSWORD = 0x0e;
const RECEIPT = 0x04;
const DELIVERED = 2;

/** @type {Session} */
let receiver;
let lastId = 0xfff0;

/** @param {Session} session */
function serve(session) {
  for (const role of ["transceiver", "transmitter", "receiver"]) {
    session.on(`bind_${role}`, (bind) => {
      const admitted = bind.password === "secret" && bind.interface_version === 0x34;
      session.send(bind.response({ command_status: admitted ? 0 : BAD_PASSWORD }));
      if (admitted && role !== "transmitter") {
        receiver = session;
        session.enquire_link();
      }
    });
  }
  session.on("enquire_link", (request) => session.send(request.response()));
  session.on("unbind", (request) => session.send(request.response()));
  session.on("submit_sm", (submit) => accept(session, submit));
  session.on("error", (error) => console.error(error));
}

/**
 * @param {Session} session
 * @param {Pdu} submit
 */
function accept(session, submit) {
  const { message, udh } = submit.short_message;
  console.log(Buffer.from(message).toString("hex"));
  const id = (++lastId).toString(16);
  session.send(submit.response({ message_id: id }));

  const fromHandset = { source_addr: submit.destination_addr, destination_addr: submit.source_addr };
  receiver.deliver_sm({
    ...fromHandset,
    esm_class: RECEIPT,
    short_message: `id:${id} sub:001 dlvrd:001 submit date:2601020304 done date:2601020305 stat:DELIVRD err:000 text:`,
    ...(lastId % 2 === 0 && { receipted_message_id: id, message_state: DELIVERED }),
  });

  const { sar_msg_ref_num, sar_total_segments, sar_segment_seqnum } = submit;
  const header = udh && Buffer.concat([Buffer.of(udh[0].length), udh[0]]);
  receiver.deliver_sm({
    ...fromHandset,
    // Left to choose, the package would label GSM text as 1, which is ASCII.
    data_coding: submit.data_coding,
    short_message: { message, udh: header },
    ...(sar_total_segments && { sar_msg_ref_num, sar_total_segments, sar_segment_seqnum }),
  });
}

const [cert, key] = process.argv.slice(2).map((path) => readFileSync(path));
const server = smpp.createServer({ cert, key }, serve).listen(0, "127.0.0.1", () => {
  console.log(/** @type {import("node:net").AddressInfo} */ (server.address()).port);
});
process.stdin.on("end", () => process.exit()).resume();
