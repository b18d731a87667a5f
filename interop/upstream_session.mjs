// Has Strands' TypeScript SDK save a session. Arguments: the model server's URL and the session directory.
import { Agent, SessionManager, tool } from "@strands-agents/sdk";
