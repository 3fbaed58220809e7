package interop;

import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/**
 * {@code Registry PORT FOLDER SESSION_MILLIS}: ZooKeeper's own server on loopback, without the admin
 * server that its usual launcher opens on every interface. No session lasts longer than is given.
 * Port 0 means any. Once it is up, it answers each line of input with its port.
 */
public final class Registry {
    private Registry() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        Setup.silence();
        File folder = new File(arguments[1]);
        ZooKeeperServer server = new ZooKeeperServer(folder, folder, 500);
        server.setMaxSessionTimeout(Integer.parseInt(arguments[2]));
        var address = new InetSocketAddress(InetAddress.getLoopbackAddress(), Integer.parseInt(arguments[0]));
        ServerCnxnFactory connections = ServerCnxnFactory.createFactory(address, 100);
        connections.startup(server);
        Setup.answer(line -> Integer.toString(connections.getLocalPort()));
    }
}
