package interop;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.nio.charset.StandardCharsets;
import java.util.function.UnaryOperator;
import org.apache.dubbo.common.utils.NetUtils;
import org.apache.dubbo.config.ApplicationConfig;
import org.apache.dubbo.config.RegistryConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/** What the provider and the consumer have in common. */
final class Setup {
    /** The name of 127.0.0.1 in the `hosts` file, which says why it needs one. */
    static final String HOST = "provider.test";

    private static final PrintStream ANSWERS = System.out;

    private Setup() {}

    /** An application with no registry and no QoS port, which logs only if DUBBO_LOG is set. */
    static DubboBootstrap application(String name) {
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

        adoptLoopback();
        ApplicationConfig application = new ApplicationConfig(name);
        application.setQosEnable(false);
        // Any other mode also exports a metadata service, on a port of every interface.
        application.setRegisterMode("interface");
        return DubboBootstrap.getInstance()
                .application(application)
                .registry(new RegistryConfig(RegistryConfig.NO_AVAILABLE));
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
