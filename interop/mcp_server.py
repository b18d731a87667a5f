"""A server on the Python `mcp` package. `stdio` serves on standard input; `oauth` prints a loopback URL."""

import secrets
import socket
import sys

import uvicorn
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken
from pydantic import BaseModel


class Place(BaseModel):
    city: str
    zip: int | None = None


class Guest(BaseModel):
    name: str
    seats: int = 2


class Authority:
    """Signs everyone in at once. Each token replaces the one before it."""

    def __init__(self) -> None:
        self.resource: str | None = None
        self.clients: dict[str, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: AccessToken | None = None
        self.refresh: RefreshToken | None = None

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        fields = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(code=code, client_id=client.client_id, expires_at=2**40, **fields)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client: Client, authorization_code: str) -> AuthorizationCode | None:
        return self.codes.pop(authorization_code, None)

    async def exchange_authorization_code(self, client: Client, authorization_code: AuthorizationCode) -> OAuthToken:
        self.resource = authorization_code.resource
        return self.issue(client, authorization_code.scopes)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> RefreshToken | None:
        return self.refresh if self.refresh and self.refresh.token == refresh_token else None

    async def exchange_refresh_token(self, client: Client, token: RefreshToken, scopes: list[str]) -> OAuthToken:
        return self.issue(client, scopes)

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access if self.access and self.access.token == token else None

    def issue(self, client: Client, scopes: list[str]) -> OAuthToken:
        owner = client.client_id
        self.access = AccessToken(token=secrets.token_hex(), client_id=owner, scopes=scopes, resource=self.resource)
        self.refresh = RefreshToken(token=secrets.token_hex(), client_id=owner, scopes=scopes)
        return OAuthToken(access_token=self.access.token, refresh_token=self.refresh.token, scope=" ".join(scopes))


def equip(server: MCPServer) -> MCPServer:
    @server.tool()
    def locate(place: Place) -> Place:
        """Finds a place."""
        return Place(city=place.city.upper(), zip=place.zip)

    @server.tool()
    async def book(ctx: Context) -> str:
        """Books a table."""
        answer = await ctx.elicit("Who is coming?", Guest)
        return f"{answer.data.seats} seats for {answer.data.name}" if answer.action == "accept" else answer.action

    @server.resource("notes://{topic}")
    def notes(topic: str) -> str:
        return f"All about {topic}"

    return server


def serve_with_oauth() -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    base = f"http://127.0.0.1:{listener.getsockname()[1]}"
    authority = Authority()
    settings = AuthSettings(
        issuer_url=base,
        resource_server_url=f"{base}/mcp",
        validate_token_resource=True,
        required_scopes=["read"],
        client_registration_options=ClientRegistrationOptions(enabled=True, default_scopes=["read"]),
    )
    server = equip(MCPServer("guarded", auth_server_provider=authority, auth=settings))

    @server.tool()
    def expire() -> str:
        """Ends the access token's life."""
        authority.access = None
        return "expired"

    print(f"{base}/mcp", flush=True)
    uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="warning")).run([listener])


if __name__ == "__main__":
    if sys.argv[1] == "oauth":
        serve_with_oauth()
    else:
        equip(MCPServer("plain", instructions="Locate before you book.")).run()
