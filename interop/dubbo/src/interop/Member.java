package interop;

import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.apache.dubbo.common.Version;
import org.apache.dubbo.config.DubboShutdownHook;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.SslConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/**
 * {@code Member KEY=VALUE...}: one provider of a cluster, on Dubbo 3.3 or 2.7. It exports {@link Types},
 * and {@link Journal} as group `blue`, version 2.0, with a token. Once it is up, it answers each line
 * of input with its port.
 *
 * <p>The keys are `port`, `journal` (a file), `registry` (a URL), `mode` (Dubbo's register-mode), and
 * `certificate` and `key` (PEM files, for TLS).
 */
public final class Member implements Journal {
    /** 127.0.0.1 as one number. Dubbo registers no address that it can tell is loopback. */
    private static final String HOST = "2130706433";

    private final int port;
    private final OutputStream journal;

    private Member(int port, OutputStream journal) {
        this.port = port;
        this.journal = journal;
    }

    public static void main(String[] arguments) throws IOException, ReflectiveOperationException {
        Map<String, String> settings = new HashMap<>();
        for (String argument : arguments) {
            String[] pair = argument.split("=", 2);
            settings.put(pair[0], pair[1]);
        }
        String registry = settings.getOrDefault("registry", RegistryConfig.NO_AVAILABLE);
        // `all` is Dubbo 3's default.
        String mode = settings.getOrDefault("mode", settings.containsKey("registry") ? "all" : "interface");
        DubboBootstrap bootstrap = Setup.application("member", registry, mode);

        int port = settings.containsKey("port") ? Integer.parseInt(settings.get("port")) : Setup.freePort();
        ProtocolConfig protocol = new ProtocolConfig("dubbo", port);
        protocol.setHost(HOST);
        if (settings.containsKey("certificate")) {
            SslConfig ssl = new SslConfig();
            ssl.setServerKeyCertChainPath(settings.get("certificate"));
            ssl.setServerPrivateKeyPath(settings.get("key"));
            protocol.setSslEnabled(true);
            bootstrap.ssl(ssl);
        }

        OutputStream file = new FileOutputStream(settings.getOrDefault("journal", "/dev/null"), true);
        ServiceConfig<Journal> journal = service(Journal.class, new Member(port, file));
        journal.setGroup("blue");
        journal.setVersion("2.0");
        if (settings.containsKey("registry")) {
            journal.setToken(true);
        }
        bootstrap.protocol(protocol).service(journal).service(service(Types.class, new Types.Service())).start();
        if (Version.getVersion().startsWith("2.")) {
            drainOnExit(bootstrap);
        }
        Setup.answer(line -> Integer.toString(port));
    }

    /**
     * The shutdown hook of Dubbo 2.7.23 interrupts the methods that are running, and only then closes
     * the registries and protocols, which is the graceful part. This leaves just that part.
     */
    private static void drainOnExit(DubboBootstrap bootstrap) throws ReflectiveOperationException {
        DubboBootstrap.class.getMethod("unRegisterShutdownHook").invoke(bootstrap);
        Method destroyAll = DubboShutdownHook.class.getMethod("destroyAll");
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try {
                destroyAll.invoke(null);
            } catch (ReflectiveOperationException e) {
                throw new IllegalStateException(e);
            }
        }));
    }

    private static <T> ServiceConfig<T> service(Class<T> type, T implementation) {
        ServiceConfig<T> service = new ServiceConfig<>();
        // Dubbo 2.7 keeps only one of the services that have no id.
        service.setId(type.getName());
        service.setInterface(type);
        service.setRef(implementation);
        service.setTimeout(60_000);
        return service;
    }

    @Override
    public int record(long id, int millis) {
        try {
            // One unbuffered write, which a kill neither loses nor tears.
            journal.write((id + "\n").getBytes(StandardCharsets.UTF_8));
            Thread.sleep(millis);
            return port;
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            throw new IllegalStateException(e);
        }
    }
}
