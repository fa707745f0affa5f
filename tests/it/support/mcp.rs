//! A raw JSON-RPC client for `dormouse mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use super::Sandbox;

/// Kills the server process when dropped.
pub struct McpClient {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Sandbox {
    /// Starts a server whose clock is fixed at `now`, and completes the handshake.
    pub fn start_mcp(&self, now: &str) -> McpClient {
        let mut child =
            self.build_command(&["mcp", "--now", now]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut mcp = McpClient { output: BufReader::new(child.stdout.take().unwrap()), child };
        let params = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        assert_eq!(mcp.request("initialize", params)["result"]["protocolVersion"], "2025-06-18");
        mcp.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        mcp
    }
}

impl McpClient {
    pub fn send(&mut self, line: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    pub fn read_message(&mut self) -> Value {
        serde_json::from_str(&(&mut self.output).lines().next().unwrap().unwrap()).unwrap()
    }

    /// Sends a request and returns the complete response. Every line before it must be JSON too.
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(&json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string());
        let lines = (&mut self.output).lines();
        lines
            .map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap())
            .find(|message| message["id"] == 1)
            .unwrap()
    }

    fn request_tool_result(&mut self, tool: &str, arguments: Value) -> Value {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }))["result"].take()
    }

    #[track_caller]
    pub fn call_tool(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.request_tool_result(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        let text: Value = serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap();
        assert_eq!(text, result["structuredContent"]);
        result["structuredContent"].take()
    }

    /// Expects the tool to fail, and returns its error message.
    #[track_caller]
    pub fn call_tool_expecting_error(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.request_tool_result(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }

    /// Closes the server's stdin, and returns whether it exits with status 0.
    pub fn close_and_wait(mut self) -> bool {
        self.child.wait().unwrap().success()
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
