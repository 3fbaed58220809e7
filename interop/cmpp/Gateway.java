import com.zx.sms.codec.cmpp.msg.CmppDeliverRequestMessage;
import com.zx.sms.codec.cmpp.msg.CmppReportRequestMessage;
import com.zx.sms.codec.cmpp.msg.CmppSubmitRequestMessage;
import com.zx.sms.codec.cmpp.msg.CmppSubmitResponseMessage;
import com.zx.sms.connect.manager.EndpointManager;
import com.zx.sms.connect.manager.cmpp.CMPPServerChildEndpointEntity;
import com.zx.sms.connect.manager.cmpp.CMPPServerEndpointEntity;
import com.zx.sms.handler.api.AbstractBusinessHandler;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import java.io.OutputStream;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;

/**
 * A CMPP gateway made with SMSGate. It prints its port, and then each message's text as UTF-8 in
 * hex. It reports each part delivered, sends the text back from the handset, and stops when its
 * input closes.
 */
public final class Gateway extends AbstractBusinessHandler {
    private Gateway() {}

    public static void main(String[] arguments) throws Exception {
        CMPPServerEndpointEntity server = new CMPPServerEndpointEntity();
        server.setId("gateway");
        server.setHost("127.0.0.1");
        server.setPort(0);
        server.addchild(account("900002", 0x20));
        server.addchild(account("900003", 0x30));
        server.addchild(account("9003", 0x30));
        EndpointManager.INS.addEndpointEntity(server);
        Channel listener = server.getSingletonConnector().open().channel();
        System.out.println(((InetSocketAddress) listener.localAddress()).getPort());
        System.in.transferTo(OutputStream.nullOutputStream());
        System.exit(0);
    }

    private static CMPPServerChildEndpointEntity account(String name, int version) {
        CMPPServerChildEndpointEntity account = new CMPPServerChildEndpointEntity();
        account.setId(name);
        account.setUserName(name);
        account.setPassword("secret");
        account.setVersion((short) version);
        account.setMaxChannels((short) 4);
        account.setBusinessHandlerSet(new ArrayList<>(List.of(new Gateway())));
        return account;
    }

    @Override
    public String name() {
        return "echo";
    }

    /** SMSGate has joined a long message's parts by the time that it gets here. */
    @Override
    public void channelRead(ChannelHandlerContext context, Object message) {
        if (!(message instanceof CmppSubmitRequestMessage submit)) {
            context.fireChannelRead(message);
            return;
        }
        Channel channel = context.channel();
        accept(channel, submit);
        if (submit.getFragments() != null) {
            submit.getFragments().forEach(part -> accept(channel, part));
        }
        String text = submit.getMsgContent();
        System.out.println(HexFormat.of().formatHex(text.getBytes(StandardCharsets.UTF_8)));
        CmppDeliverRequestMessage echo = fromHandset(submit);
        echo.setMsgContent(text);
        channel.writeAndFlush(echo);
    }

    private static void accept(Channel channel, CmppSubmitRequestMessage part) {
        CmppSubmitResponseMessage answer = new CmppSubmitResponseMessage(part.getHeader().getSequenceId());
        channel.writeAndFlush(answer);

        CmppReportRequestMessage report = new CmppReportRequestMessage();
        report.setMsgId(answer.getMsgId());
        report.setDestterminalId(part.getDestterminalId()[0]);
        report.setStat("DELIVRD");
        CmppDeliverRequestMessage delivery = fromHandset(part);
        delivery.setReportRequestMessage(report);
        channel.writeAndFlush(delivery);
    }

    private static CmppDeliverRequestMessage fromHandset(CmppSubmitRequestMessage submit) {
        CmppDeliverRequestMessage delivery = new CmppDeliverRequestMessage();
        delivery.setSrcterminalId(submit.getDestterminalId()[0]);
        delivery.setDestId(submit.getSrcId());
        return delivery;
    }
}
