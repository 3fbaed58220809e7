package interop;

import java.io.IOException;
import org.apache.dubbo.config.ProtocolConfig;
import org.apache.dubbo.config.ServiceConfig;
import org.apache.dubbo.config.bootstrap.DubboBootstrap;

/**
 * {@code Provider PORT [SERIALIZATIONS]}: exports {@link Sample} on loopback, plainly and as group
 * `blue`, version 2.0. Port 0 means any. Once it is up, it answers each line of input with its port.
 */
public final class Provider {
    private Provider() {}

    public static void main(String[] arguments) throws IOException {
        DubboBootstrap bootstrap = Setup.application("provider");
        int port = arguments[0].equals("0") ? Setup.freePort() : Integer.parseInt(arguments[0]);
        ProtocolConfig protocol = new ProtocolConfig("dubbo", port);
        protocol.setHost(Setup.HOST);
        if (arguments.length > 1) {
            protocol.setPreferSerialization(arguments[1]);
        }
        ServiceConfig<Sample> blue = service("blue 2.0");
        blue.setGroup("blue");
        blue.setVersion("2.0");
        bootstrap.protocol(protocol).service(service("plain")).service(blue).start();
        Setup.answer(line -> Integer.toString(port));
    }

    private static ServiceConfig<Sample> service(String identity) {
        ServiceConfig<Sample> service = new ServiceConfig<>();
        service.setInterface(Sample.class);
        service.setRef(new SampleService(identity));
        return service;
    }
}
