import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;

/** Lets the test broker take two OAUTHBEARER tokens: one in Google's form, and one unsigned JWT. */
public final class TokenValidator implements AuthenticateCallbackHandler {
    @Override
    public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> jaas) {}

    @Override
    public void close() {}

    @Override
    public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
        for (Callback callback : callbacks) {
            if (!(callback instanceof OAuthBearerValidatorCallback question)) {
                throw new UnsupportedCallbackException(callback);
            }
            String token = question.tokenValue();
            if (isKnown(token.split("\\.", -1))) {
                long expiry = System.currentTimeMillis() + 3_600_000;
                question.token(new BasicOAuthBearerToken(token, Set.of(), expiry, "tester", null));
            } else {
                question.error("invalid_token", null, null);
            }
        }
    }

    private static boolean isKnown(String[] parts) {
        if (decode(parts[0]).contains("\"alg\":\"GOOG_OAUTH2_TOKEN\"")) {
            return decode(parts[1]).contains("\"sub\":\"machine@example.invalid\"")
                    && decode(parts[2]).equals("of-machine");
        }
        return decode(parts[1]).contains("\"sub\":\"app\"");
    }

    private static String decode(String part) {
        return new String(Base64.getUrlDecoder().decode(part), UTF_8);
    }
}
