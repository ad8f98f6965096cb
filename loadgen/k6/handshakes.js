// One request a connection, for k6. docs/reference/generators.md lists its lines.

import { sleep } from "k6";
import execution from "k6/execution";
import http from "k6/http";

const job = JSON.parse(__ENV.JOB);
const request = {
  headers: { Connection: "close" },
  redirects: 0,
  timeout: job.timeout_ms,
};

export const options = {
  scenarios: {
    handshakes: { executor: "constant-vus", vus: job.connections, duration: `${job.limit_s}s` },
  },
  noConnectionReuse: true,
  discardResponseBodies: true,
  // The certificate is a lab's own. Its signature over the handshake is still verified.
  insecureSkipTLSVerify: true,
  tlsVersion: { min: "tls1.3", max: "tls1.3" },
  systemTags: [],
};

export default function () {
  const number = execution.scenario.iterationInTest;
  if (number === 0) {
    console.log("tlslab started");
  }
  const waitMs = job.rate_per_s ? awaitTurn(number) : 0;
  const response = http.get(job.url, request);
  // `blocked` runs from asking for a connection to the end of its handshake.
  const times = `${Math.round(waitMs * 1000)} ${Math.round(response.timings.blocked * 1000)}`;
  const fault = faultOf(response);
  console.log(fault ? `tlslab failed ${fault.replace(/\s+/g, " ")}` : `tlslab ok ${times}`);
}

export function handleSummary(summary) {
  const requests = summary.metrics.http_reqs?.values ?? {};
  const result = { requests: requests.count ?? 0, requests_per_s: requests.rate ?? 0 };
  return { stdout: `tlslab result ${JSON.stringify(result)}\n` };
}

// k6's own arrival-rate executor drops an arrival that finds no free user, which would hide a
// stall. Here arrivals queue, and the time past their turn is given back.
function awaitTurn(number) {
  const dueMs = execution.scenario.startTime + Math.round((number * 1000) / job.rate_per_s);
  const earlyMs = dueMs - Date.now();
  if (earlyMs > 0) {
    sleep(earlyMs / 1000);
  }
  return Math.max(0, Date.now() - dueMs);
}

function faultOf(response) {
  if (response.status === 0) {
    return `${causeOf(response.error_code)} ${response.error}`;
  }
  if (response.tls_cipher_suite !== job.cipher) {
    return `wrong-cipher the server chose ${response.tls_cipher_suite} instead of ${job.cipher}`;
  }
  if (response.proto !== "HTTP/1.1" && response.proto !== "HTTP/1.0") {
    return `http the answer came over ${response.proto} instead of HTTP/1.1`;
  }
  return response.status >= 400 ? `http the server answered ${response.status}` : null;
}

// k6 gives TCP's errors the codes from 1200 and TLS's those from 1300.
function causeOf(code) {
  if (code === 1050 || code === 1211) {
    return "timeout";
  }
  return { 12: "connect", 13: "tls" }[Math.floor(code / 100)] ?? "request";
}
