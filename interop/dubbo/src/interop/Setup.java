package interop;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.charset.StandardCharsets;
import java.util.function.UnaryOperator;
import org.apache.dubbo.common.utils.NetUtils;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/** What the programs have in common. */
final class Setup {
    /** The name of 127.0.0.1 in the `hosts` file, which says why it needs one. */
    static final String HOST = "provider.test";

    private static final PrintStream ANSWERS = System.out;

    private Setup() {}

    /** An application with no registry. */
    static DubboBootstrap application(String name) {
        return application(name, RegistryConfig.NO_AVAILABLE, "interface");
    }

    /** An application that opens no port but its protocol's. Dubbo 2.7 has no register mode. */
    static DubboBootstrap application(String name, String registryUrl, String registerMode) {
        silence();
        adoptLoopback();
        ApplicationConfig application = new ApplicationConfig(name);
        application.setQosEnable(false);
        System.setProperty("dubbo.application.register-mode", registerMode);
        if (!registerMode.equals("interface")) {
            // Otherwise it would export a metadata service, on a port of every interface.
            application.setMetadataType("remote");
        }
        RegistryConfig registry = new RegistryConfig(registryUrl);
        registry.setUseAsConfigCenter(false);
        registry.setTimeout(60_000);
        return DubboBootstrap.getInstance().application(application).registry(registry);
    }

    /** Keeps the output for answers, and logs only if DUBBO_LOG is set. */
    static void silence() {
        // Dubbo's threads would keep the process alive after a failure.
        PrintStream errors = System.err;
        Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace(errors);
            Runtime.getRuntime().halt(1);
        });
        if (System.getenv("DUBBO_LOG") == null) {
            System.setErr(new PrintStream(PrintStream.nullOutputStream()));
        }
        System.setOut(System.err);
    }

    /** Dubbo's own search for a port would bind every interface for a moment. */
    static int freePort() throws IOException {
        try (ServerSocket socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        }
    }

    /**
     * Dubbo remembers this machine's address only if it finds one that is not loopback. Otherwise it
     * searches again, and logs the failure, several times in every call. It has no setting for this.
     */
    private static void adoptLoopback() {
        try {
            Field remembered = NetUtils.class.getDeclaredField("LOCAL_ADDRESS");
            remembered.setAccessible(true);
            remembered.set(null, InetAddress.getLoopbackAddress());
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    /** Answers each line of input. When that ends, shuts down as on SIGTERM. */
    static void answer(UnaryOperator<String> answer) throws IOException {
        try (BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                ANSWERS.println(answer.apply(line));
            }
        }
        System.exit(0);
    }
}
