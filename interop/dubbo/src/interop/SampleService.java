package interop;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;
import java.util.concurrent.locks.LockSupport;
import org.apache.dubbo.rpc.RpcContext;

/** Dubbo needs the implementation to be public. */
public final class SampleService implements Sample {
    private final String identity;
    private volatile String note;

    SampleService(String identity) {
        this.identity = identity;
    }

    @Override
    public String greet(String name) {
        return "Hello, " + name;
    }

    @Override
    public String letters(int count, int micros) {
        LockSupport.parkNanos(micros * 1000L);
        return "x".repeat(count);
    }

    @Override
    public Object echo(Object value) {
        return value;
    }

    @Override
    public String primitives(boolean z, byte b, char c, short s, int i, long j, float f, double d) {
        return List.of(z, b, c, s, i, j, f, d).toString();
    }

    @Override
    public String containers(int[] ints, String[][] grid, List<Long> list, Set<String> set, Map<String, Integer> map) {
        return Arrays.deepToString(new Object[] {ints, grid, list, new TreeSet<>(set), new TreeMap<>(map)});
    }

    @Override
    public int[] measure(String text) {
        return new int[] {text.length(), text.hashCode()};
    }

    @Override
    public Person birthday(Person person) {
        person.age++;
        return person;
    }

    @Override
    public List<Person> couple() {
        Person first = new Person();
        Person second = new Person();
        first.name = "first";
        first.friend = second;
        second.name = "second";
        second.friend = first;
        return new ArrayList<>(List.of(first, second));
    }

    @Override
    public boolean isOwnFriend(Person person) {
        return person.friend == person;
    }

    @Override
    public void refuse(String reason) throws Refusal {
        throw new Refusal(reason, 42, new IllegalStateException("the root"));
    }

    @Override
    public void fail() {
        throw new IllegalStateException("unchecked");
    }

    @Override
    public void crash() {
        throw new ArithmeticException("/ by zero");
    }

    @Override
    public String sleep(int millis) {
        try {
            Thread.sleep(millis);
            return "slept";
        } catch (InterruptedException e) {
            Thread.currentThread().interrupt();
            return "interrupted";
        }
    }

    @Override
    public void remember(String note) {
        this.note = note;
    }

    @Override
    public String recall() {
        return note;
    }

    @Override
    public String whoAreYou() {
        return identity;
    }

    @Override
    public String attachment(String key) {
        String value = RpcContext.getServerAttachment().getAttachment(key);
        RpcContext.getServerResponseContext().setAttachment("seen", value);
        return value;
    }

    @Override
    public byte[] zeros(int count) {
        return new byte[count];
    }
}
