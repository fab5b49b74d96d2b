"""Relays between Unix sockets, and fails when told to; see t/lib/RepcoordChaos/Network.pm.

Each line of input is a socket to listen on, a verb, and for "route" the socket
that it leads to.  The answer is the number of connections that were open.

    cut      passes half of each connection's next bytes, and closes it
    stall    holds all bytes, and delivers them at "mend"
    deafen   passes requests but loses the answers, and closes at "mend"
    strand   closes the clients' ends; the server learns of it only at "mend"
    mend     ends the fault

A fault also ends after six seconds.  Unix sockets have no keepalives, so a
session that is cut off would keep its locks from the test for good.
"""

import asyncio
import contextlib
import sys


class Connection:
    def __init__(self, client, server):
        self.client, self.server = client, server
        self.damaged = self.stranded = False

    def close(self):
        self.client.close()
        if not self.stranded:
            self.server.close()


class Link:
    def __init__(self):
        self.target = self.fault = self.timer = None
        self.connections = set()
        self.flowing = asyncio.Event()
        self.flowing.set()

    async def pump(self, connection, reader, writer):
        with contextlib.suppress(OSError):
            while data := await reader.read(65536):
                await self.flowing.wait()
                if self.fault == "cut":
                    writer.write(data[: len(data) // 2])
                    break
                if writer is connection.client and (self.fault == "deafen" or connection.damaged):
                    connection.damaged = True
                    continue
                writer.write(data)
                await writer.drain()
        await self.flowing.wait()
        connection.close()

    async def serve(self, from_client, client):
        try:
            from_server, server = await asyncio.open_unix_connection(self.target)
        except OSError:
            client.close()
            return
        connection = Connection(client, server)
        self.connections.add(connection)
        await asyncio.gather(
            self.pump(connection, from_client, server), self.pump(connection, from_server, client)
        )
        self.connections.discard(connection)

    def set_fault(self, verb):
        self.fault = verb
        if self.timer:
            self.timer.cancel()
        if verb != "mend":
            self.timer = asyncio.get_running_loop().call_later(6, self.set_fault, "mend")
        (self.flowing.clear if verb == "stall" else self.flowing.set)()
        for connection in self.connections:
            connection.stranded = verb == "strand"
            connection.damaged |= connection.stranded
            if connection.damaged:
                connection.close()


async def main():
    links = {}
    while line := await asyncio.to_thread(sys.stdin.readline):
        path, verb, *target = line.split()
        if path not in links:
            links[path] = Link()
            await asyncio.start_unix_server(links[path].serve, path)
        if verb == "route":
            (links[path].target,) = target
        else:
            links[path].set_fault(verb)
        print(len(links[path].connections), flush=True)


asyncio.run(main())
