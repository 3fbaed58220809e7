package interop;

import java.io.Serializable;
import java.math.BigDecimal;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** The service that the tests and the benchmark call. */
public interface Sample {
    String greet(String name);

    /** Returns this many letters, after this many microseconds. */
    String letters(int count, int micros);

    /** Returns its argument, after Java has read and written it. */
    Object echo(Object value);

    /** Says what Java made of each argument. */
    String primitives(boolean z, byte b, char c, short s, int i, long j, float f, double d);

    /** Says what Java made of each argument. */
    String containers(int[] ints, String[][] grid, List<Long> list, Set<String> set, Map<String, Integer> map);

    /** The length in UTF-16 units, then the hash code. */
    int[] measure(String text);

    /** A person who is a year older, with the same friends. */
    Person birthday(Person person);

    /** Two people who are each other's friends. */
    List<Person> couple();

    boolean isOwnFriend(Person person);

    void refuse(String reason) throws Refusal;

    void fail();

    /** Throws an exception that Dubbo refuses to serialize, as its class is not on the allow list. */
    void crash();

    String sleep(int millis);

    void remember(String note);

    String recall();

    /** The group and version that this instance was exported with. */
    String whoAreYou();

    /** Returns the request's attachment of this name, and attaches it to the reply as `seen`. */
    String attachment(String key);

    byte[] zeros(int count);

    /** An enum, which Hessian writes as an object with a name. */
    enum Role {
        GUEST,
        ADMIN
    }

    /** An object with fields of many kinds. */
    final class Person implements Serializable {
        private static final long serialVersionUID = 1;

        public String name;
        public int age;
        public Role role;
        public Date joined;
        public BigDecimal balance;
        public Person friend;
    }

    /** A checked exception with a field of its own. */
    final class Refusal extends Exception {
        private static final long serialVersionUID = 1;

        public final int code;

        public Refusal(String reason, int code, Throwable cause) {
            super(reason, cause);
            this.code = code;
        }
    }
}
